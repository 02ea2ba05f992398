"""Matrices with their features in rows, and gene sets, as tools and spreadsheets write them."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import jaxite


@pytest.mark.parametrize(
    "text",
    [
        "gene,a,b\n7,1,2\n8,3,NA\n",
        ",gene,gene_length,a,b\n0,g7,50,1,2\n1,g8,60,3,\n",
        "a,b,gene\n1,2,g7\n3,,g8\n",
        "a\tb\n7\t1\t2\n8\t3\t \n__no_feature\t5\t6\n",
        "# featureCounts\nGeneid;Chr;Length;symbol;a;b\n7;1;99;TP53;1,0;2\n8;2;88;MYC;3;\n",
    ],
)
def test_features_in_rows(text, tmp_path):
    (path := tmp_path / "counts.txt").write_text(text)
    X = jaxite.read_features(path)
    assert (list(X.index), list(X.columns.str.lstrip("g"))) == (["a", "b"], ["7", "8"])
    assert_array_equal(X, [[1, 3], [2, np.nan]])


@pytest.mark.parametrize(
    ("read", "text", "message"),
    [
        (jaxite.read_features, "gene,a\n1-Mar,1\n1-Mar,2\n", "several rows are named '1-Mar'"),
        (jaxite.read_features, "gene,a\nx,1\ny,2\nz,l2\n", "'l2' in row 4"),
        (jaxite.read_features, "gene,a\nx,1\n,2\n", "missing in 1"),
        (jaxite.read_features, "gene,a,b\nx,1,no\ny,2,no\nz,3,5\n", "'no' in row 2"),
        (jaxite.read_gmt, "set na TP53 MYC\n", "line 1 needs"),
        (jaxite.read_gmt, "set\tna\tTP53\nset\tna\tMYC\n", "second set 'set'"),
    ],
)
def test_ambiguous_files_are_refused(read, text, message, tmp_path):
    (path := tmp_path / "file.txt").write_text(text)
    with pytest.raises(jaxite.InputError, match=message):
        read(path)


def test_gene_sets_from_a_spreadsheet(tmp_path):
    text = 'a\t"5\' end, \tTP53\t MYC \tTP53\r\n\t\t\r\nb\t\t"BAX"\t\t\r\n'
    (path := tmp_path / "sets.gmt").write_bytes(text.encode("utf-16"))
    assert jaxite.read_gmt(path) == {"a": ["TP53", "MYC"], "b": ["BAX"]}
