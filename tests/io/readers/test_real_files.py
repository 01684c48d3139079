import numpy as np
import pytest
from rdkit import Chem
from support import real_data

import salsa_dr as sd
from salsa_dr.io.readers.formats import read_file
from salsa_dr.io.readers.options import ReadOptions

# Records as their sources count them, the first id, and the width of the features.
FILES = {
    "formats/Compound_0000001_0000250.sdf.gz": (245, "1", 2048),
    "formats/chemfp_pubchem.sdf": (19, "9425004", 2048),
    "formats/PubChem_compound_text_antidepressant_drugs.csv.gz": (458, "2882138", 2048),
    "formats/mor_chembl_emax.csv": (1098, "CHEMBL242756", 2048),
    "formats/chembl_30_chemreps_100.txt": (100, "CHEMBL153534", 2048),
    "formats/chemfp_chebi_rdmaccs.fps": (2000, "CHEBI:776", 166),
    "formats/chemfp_queries.fps": (100, "22525101", 1021),
    "formats/chemfp_targets.fps": (100, "22525001", 1021),
    "formats/chembl_maccs_bitstrings_fps-mini.txt.gz": (8000, None, 167),
    "moleculenet/BBBP.csv": (2050, "Propanolol", 2048),
    "moleculenet/bace.csv.gz": (1513, "BACE_1", 2048),
    "moleculenet/HIV.csv.gz": (41_127, None, 2048),
    "moleculenet/tox21.csv.gz": (7831, "TOX3021", 2048),
    "moleculenet/ESOL_delaney-processed.csv": (1128, "Amigdalin", 2048),
    "moleculenet/Lipophilicity.csv": (4200, "CHEMBL596271", 2048),
    "chembl/chembl_30_chemreps_proc_valid.csv.gz": (45_299, "CHEMBL1534647", 2048),
    "chembl/lilly_example_molecules.smi.gz": (35_862, "CHEMBL4301229", 2048),
    "pubchem/CID-SMILES_random_25K.tsv.gz": (25_000, "46912014", 2048),
    "pubchem/aid485314_cid_smiles_subskeys.tsv.gz": (103_413, "6603008", 2048),
    "pubchem/muv.csv.gz": (93_127, "CID2999678", 2048),
    "pubchem/pubchem_100k_selected_smiles.tsv.gz": (100_004, "chem_0", 2048),
    "pubchem/maccs_random_25k.npz": (24_998, "46912014", 166),
    "pubchem/maccs_aid485314.npz": (103_413, "6603008", 166),
    "oilflow/DataTrn.txt": (1000, None, 12),
    "usps/zip.test.csv.gz": (2007, None, 256),
    "ucr/GunPoint_TRAIN.txt": (50, None, 150),
    "coil20/COIL20.mat": (1440, None, 1024),
    "dissimilarities/ekman.csv": (14, "434", 14),
}


@pytest.mark.parametrize("name", FILES)
def test_every_file_reads_without_options(name):
    batches = list(read_file(str(real_data(name)), ReadOptions()))
    first = batches[0]
    first_id = None if first.ids is None else first.ids[0].as_py()
    assert (sum(map(len, batches)), first_id, first.spec["n_features"]) == FILES[name]
    if first.structures is not None and not first.molblocks:
        assert Chem.MolFromSmiles(first.structures[0].as_py()).GetNumAtoms() > 5


def test_maccs_keys_equal_the_published_ones(ingest):
    (batch, *_) = read_file(str(real_data("pubchem/CID-SMILES_random_25K.tsv.gz")), ReadOptions())
    keys = sd.Fingerprints("maccs", structures="as-is").transform(batch.smiles[:1000].to_pylist())
    published = np.load(real_data("pubchem/maccs_random_25k.npz"))["bits"][:1000]
    np.testing.assert_array_equal(np.packbits(keys, axis=1), published)


def test_pubchem_keys_mean_what_pubchem_documents(ingest):
    data = ingest(real_data("formats/Compound_0000001_0000250.sdf.gz"), fingerprint="pubchem")
    atoms = [[a.GetSymbol() for a in Chem.MolFromSmiles(one).GetAtoms()] for one in data.smiles]
    for bit, element, least in ((9, "C", 2), (14, "N", 1), (20, "O", 4), (37, "Cl", 1)):
        expected = [symbols.count(element) >= least for symbols in atoms]
        np.testing.assert_array_equal(np.asarray(data)[:, bit], expected)
