"""Seeded changes to SMILES, valid and not, that look for where two toolkits part ways."""

# ruff: noqa: SIM905
import random
import re

from rdkit import Chem, rdBase

from salsa_dr.chemistry.salts import KNOWN_FRAGMENTS

TOKEN = re.compile(r"\[[^\]]*\]|Cl|Br|%\d\d|.")
COMMON = r"""C N O S P F Cl Br I B c n o s ( ) = # - / \ 1 2 3 %10 . (=O) =O (C) (O) (N) (=C) (=N)
    (=S) #N [nH] [C@H] [C@@H] [C@] [C@@] [N+] [n+] [O-] [N-] [C-] [P+] [Si] [2H] ([O-]) ([2H])
    [N+](=O)[O-] N(=O)=O S(=O) S(=O)(=O) N=[N+]=[N-] N=N#N [N+]#[C-] P(=O)(O) c9ccccc9 C9CC9 O=
    C9=CC=CC=C9 C9=CNC=C9
    [NH+] [NH2+] [NH3+] (C(=O)[O-]) ([NH3+]) ([N+](C)(C)C) [S@](=O) [S+]([O-])""".split()
RARE = r"""[H] [H+] [nH+] [n-] [O+] [o+] [S+] [S-] [S@] [P@] [N@+] [CH] [CH2]
    [C] [C+] [13C] [Se] [se] [B-] [Na] [Na+] [Fe] [Hg] [As] [CH3:1] * : $ ~ -> p b 0 %01 %(100)
    [ ] @ + H l r () (( )) == |""".split()
RING_ATOMS = ["c"] * 12 + ["n"] * 3
RING_ATOMS += (
    "[nH] o s c(=O) c(=O) n(C) c(=C) c(=N) c(=S) [n+](C) [n+]([O-]) n(=O) s(=O) C N".split()
)
PARTNERS = [one for group in KNOWN_FRAGMENTS.values() for one in group.values()]
PARTNERS += "Cl Br O N [Na+] [K+] [Cl-] [I-] [OH-] [Zn+2] OS(=O)(=O)O Cl[Pt]Cl".split() * 10


def mutations(smiles, count, seed):
    """Return `count` strings, each one of `smiles` after one to three changes."""
    draw = random.Random(seed)
    changes = [_edit] * 6 + [
        _respell,
        _respell,
        _add_fragment,
        _add_ring_system,
        _bridge,
        _ionize,
        _ionize,
    ]
    mutants = []
    with rdBase.BlockLogs():
        for _ in range(count):
            text = draw.choice(smiles)
            for change in draw.choices(changes, k=draw.choice([1, 1, 1, 2, 2, 3])):
                text = change(text, smiles, draw) or text
            mutants.append(text)
    return mutants


def _edit(text, smiles, draw):
    tokens = TOKEN.findall(text)
    place = draw.randrange(len(tokens))
    new = draw.choice(COMMON if draw.random() < 0.85 else RARE)
    old = tokens[place]
    tokens[place] = draw.choice([new, new, new + old, old + new, old + new, "", old.swapcase()])
    return "".join(tokens)


def _respell(text, smiles, draw):
    """Write the atoms in another order: in Kekulé form, or with one ring in lower case."""
    mol = Chem.MolFromSmiles(text)
    if mol is None or not mol.GetNumAtoms():
        return None
    order = draw.sample(range(mol.GetNumAtoms()), mol.GetNumAtoms())
    mol = Chem.RenumberAtoms(mol, order)
    if draw.random() < 0.6:
        Chem.Kekulize(mol, clearAromaticFlags=True)
    if (rings := Chem.GetSymmSSSR(mol)) and draw.random() < 0.3:
        ring = list(draw.choice(list(rings)))
        for first, second in zip(ring, ring[1:] + ring[:1], strict=True):
            mol.GetAtomWithIdx(first).SetIsAromatic(True)
            mol.GetBondBetweenAtoms(first, second).SetBondType(Chem.BondType.AROMATIC)
            mol.GetBondBetweenAtoms(first, second).SetIsAromatic(True)
    return Chem.MolToSmiles(mol, canonical=False, allBondsExplicit=draw.random() < 0.05)


def _ionize(text, smiles, draw):
    """Charge some atoms, or make them sulfoxides."""
    ions = {"N": ["[NH+]", "[NH2+]", "[NH3+]", "[N+](C)"], "O": ["[O-]"], "S": ["S(=O)"]}
    ions |= {"n": ["[n+](C)", "[n+]([O-])"], "F": ["[O-]", "[NH3+]", "S(C)=O"], "Cl": ["[O-]"]}
    return "".join(
        draw.choice(ions[token]) if token in ions and draw.random() < 0.3 else token
        for token in TOKEN.findall(text)
    )


def _bridge(text, smiles, draw):
    """Join two atoms, directly or by a short chain."""
    tokens = TOKEN.findall(text)
    atoms = [place for place, token in enumerate(tokens) if token[0] in "CNcn["]
    if len(atoms) < 2:
        return None
    first, second = draw.sample(atoms, 2)
    tokens[first] += "6"
    tokens[second] += draw.choice(["6", "-6", "(C6)", "(O6)", "(CC6)", "(C=6)", "(-c5ccccc5-6)"])
    return "".join(tokens)


def _add_fragment(text, smiles, draw):
    fragments = [text, draw.choice(PARTNERS if draw.random() < 0.8 else smiles)]
    if draw.random() < 0.2:  # a salt of listed fragments alone
        fragments[0] = draw.choice(PARTNERS)
    draw.shuffle(fragments)
    return ".".join(fragments)


def _add_ring_system(text, smiles, draw):
    """Make one ring or two fused ones in lower case, whether or not they are aromatic."""

    def chain(length):
        return "".join(draw.choices(RING_ATOMS, k=length))

    first, joint, last = draw.choices("cccccn", k=3)
    if draw.random() < 0.5:
        rings = f"{first}8{chain(draw.randint(1, 8))}{last}8"
    else:
        rings = f"{first}78{chain(draw.randint(2, 5))}{joint}7{chain(draw.randint(2, 3))}{last}8"
    return rings if draw.random() < 0.7 else text + rings
