"""Every public name shows its arguments, and has a docstring that explains them."""

import inspect
import re

import pytest

import jaxite
from jaxite import core, plots

PUBLIC = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in (jaxite, core, plots)
    for name in module.__all__
    if not inspect.ismodule(getattr(module, name))
}


@pytest.mark.parametrize("name", PUBLIC)
def test_it_is_explained_with_an_example(name):
    public, text = PUBLIC[name], inspect.getdoc(PUBLIC[name])
    assert ">>>" in text
    if not inspect.isclass(public):
        assert "Returns:" in text or inspect.signature(public).return_annotation is None
        for argument in inspect.signature(public).parameters.values():
            assert argument.kind is not argument.VAR_KEYWORD
            assert re.search(rf"\b{argument.name}\b", text)
