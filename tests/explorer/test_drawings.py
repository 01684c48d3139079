"""A drawing's bytes are rebuilt into a molecule, by way of a mol block, as a reader would."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rdkit import Chem
from scipy.spatial.distance import pdist
from support import made_up_smiles, real_data

from salsa_dr.chemistry import supervisor
from salsa_dr.chemistry.depiction import Mark, depict

# A mol block's bond type, and the properties that go with it.
BONDS = {
    Mark.SINGLE: (1, ""),
    Mark.DOUBLE: (2, ""),
    Mark.TRIPLE: (3, ""),
    Mark.WEDGE: (1, "CFG=1"),
    Mark.HASHED_WEDGE: (1, "CFG=3"),
    Mark.CROSSED_DOUBLE: (2, "CFG=2"),
    Mark.DATIVE: (9, ""),
}
BRIDGED = [
    "CN1CC[C@]23c4c5ccc(O)c4O[C@H]2[C@@H](O)C=C[C@H]3[C@H]1C5",  # morphine
    "CN1CC[C@]23CCCC[C@H]2[C@H]1Cc1ccc(O)cc13",  # levorphanol
    "O=C1CC[C@@]2(O)[C@H]3Cc4ccc(O)c5c4[C@@]2(CCN3CC2CC2)[C@H]1O5.Cl",  # naltrexone
    "CO[C@]12CC[C@@]3(C[C@@H]1[C@](C)(O)C(C)(C)C)[C@H]1Cc4ccc(O)c5c4[C@@]3(CCN1CC1CC1)[C@H]2O5",
    "COC(=O)[C@H]1[C@@H](OC(=O)c2ccccc2)C[C@@H]2CC[C@H]1N2C",  # cocaine
    "C=C[C@H]1CN2CC[C@H]1C[C@H]2[C@H](O)c1ccnc2ccc(OC)cc12",  # quinine
    "C12C3C4C1C5C2C3C45",  # cubane
]
OTHERS = r"""C[C@H](N)C(=O)[O-].[Na+] c1cc[nH]c1C#N N->[Pt]<-N O Cl C/C=C/C C/C=C\C CC=CC CC=NO
    C/C=C/C=CC C1CCC/C=C/CC1 C1CCCCC/C=C\CCCC1 C1CCCCC=CCCCC1 C1=CCCCC1 [H]/N=C(/C)CC
    [2H]C([2H])([2H])O[11CH3] [2H][C@H](C)O CC1(C)CCCC(C)(C)N1[O] C[CH]C C[S@](=O)CC
    C[C@H]1CC[C@@H](O)CC1 CC(N)C(=O)O [257Fm+3]""".split()  # noqa: SIM905


def parts(drawing):
    values = np.frombuffer(drawing, np.uint8).astype(int)
    atoms, triples = np.split(values[1:], [4 * values[0]])
    return atoms.reshape(-1, 4), triples.reshape(-1, 3)


def bond_length(drawing):
    atoms, triples = parts(drawing)
    ends = atoms[triples[triples[:, 2] <= Mark.DATIVE, :2], :2]
    return np.median(np.hypot(*(ends[:, 0] - ends[:, 1]).T)) if len(ends) else 100


def as_molblock(drawing):
    (atoms, triples), scale = parts(drawing), 1.5 / bond_length(drawing)
    atom_lines, bond_lines, valences = [], [], atoms[:, 3] % 16
    for n, (x, y, element, state) in enumerate(atoms):
        symbol = Chem.GetPeriodicTable().GetElementSymbol(int(element))
        atom_lines.append(f"{n + 1} {symbol} {x * scale} {y * scale} 0 0 CHG={state // 16 - 8}")
    for first, second, mark in triples:
        if mark in BONDS:
            order, rest = BONDS[mark]
            bond_lines.append(f"{len(bond_lines) + 1} {order} {first + 1} {second + 1} {rest}")
            valences[[first, second]] += (0, 1) if mark == Mark.DATIVE else order
        elif mark in (Mark.ISOTOPE, Mark.HEAVY_ISOTOPE):
            atom_lines[first] += f" MASS={second + 256 * (mark == Mark.HEAVY_ISOTOPE)}"
    lines = [
        "BEGIN CTAB",
        f"COUNTS {len(atom_lines)} {len(bond_lines)} 0 0 1",
        "BEGIN ATOM",
        *(f"{line} VAL={v or -1}" for line, v in zip(atom_lines, valences, strict=True)),
        "END ATOM",
        *(["BEGIN BOND", *bond_lines, "END BOND"] if bond_lines else []),
        "END CTAB",
    ]
    header = ["", " " * 20 + "2D", "", "  0  0  0  0  0  0  0  0  0  0999 V3000"]
    return "\n".join([*header, *(f"M  V30 {line.strip()}" for line in lines), "M  END", ""])


def check(smiles):
    """Check RDKit's drawing, and the page's, which is chematic's if the molecule is ordinary."""
    for drawing in {depict(smiles), *supervisor.depict([smiles])}:
        check_drawing(smiles, drawing)


def check_drawing(smiles, drawing):
    rebuilt = Chem.MolFromMolBlock(as_molblock(drawing))
    assert Chem.CanonSmiles(Chem.MolToSmiles(rebuilt)) == Chem.CanonSmiles(smiles)
    assert (pdist(parts(drawing)[0][:, :2]) > bond_length(drawing) / 3).all(), smiles


@pytest.mark.parametrize("smiles", BRIDGED + OTHERS)
def test_a_drawing_is_the_molecule(smiles):
    check(smiles)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.sampled_from(BRIDGED), st.integers(1, 10**6))
def test_every_spelling_is_drawn_truly(smiles, seed):
    check(*Chem.MolToRandomSmilesVect(Chem.MolFromSmiles(smiles), 1, randomSeed=seed))


def test_real_opioids_are_drawn_truly():
    table = pd.read_csv(real_data("formats/mor_chembl_emax.csv"), sep=";")
    for smiles in table["Smiles"].dropna().unique()[::4]:
        check(smiles)


def test_chematic_draws_ordinary_molecules_and_declines_the_rest():
    fast = pytest.importorskip("salsa_dr.chemistry.fast_depiction")
    fused = [
        "c1ccc2cc3ccccc3cc2c1",
        "Cn1cnc2c1c(=O)n(C)c(=O)n2C",
        "c1cc2cccccc2c1",
        "[O-][n+]1ccccc1",
    ]
    for smiles in [*made_up_smiles(40), *fused, "C[C@H](N)/C=C/c1ccccc1.Cl"]:
        check_drawing(smiles, fast.by_chematic(smiles))
    for smiles in ("C[CH]C", "c1cccc1", "CN(C)(C)C", "[13CH4]", "C1CC", "", *BRIDGED[:3]):
        assert fast.by_chematic(smiles) is None


def test_rdkit_draws_a_ring_system_on_which_chematic_stalls():
    smiles = "CC1CC2CC(=CC(C3=C1C=C(C=C3)C4=NC=C(C(=C4)C)C5=CC6=C(C=C5)C7CC8C/C(=C/C6C)/C8C7)C)C2"
    stalling, ordinary = supervisor.depict([smiles, "CCO"])
    assert stalling
    assert stalling == depict(smiles)
    check_drawing("CCO", ordinary)


def test_unpaired_electrons_are_marked():
    assert [3, 1, Mark.RADICAL] in parts(depict("CN(C)[O]"))[1].tolist()


def test_what_cannot_be_drawn_is_left_out():
    assert depict("C1CC") == depict("") == depict("C" * 300) == depict("[Mo]$[Mo]") == b""
