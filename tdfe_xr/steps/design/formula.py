"""Formulas, which formulaic parses and evaluates: https://matthewwardrop.github.io/formulaic/latest/guides/grammar/"""

import ast
import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from tdfe_xr.messages import listing
from tdfe_xr.methods.linear.columns import varying
from tdfe_xr.steps.design.terms import Factor
from tdfe_xr.steps.labelled.labels import column_of

_MATHS = ("log", "log2", "log10", "log1p", "exp", "sqrt", "sin", "cos", "abs", "minimum", "maximum")
_FUNCTIONS = {"C", "I", "Q", "bs", "cr", "cs", "cc", "poly", "center", "scale", "standardize", *_MATHS}
_CODINGS = re.compile(r"contr\.(treatment|sum|helmert|diff|poly|SAS)|Treatment|Sum|Helmert|Diff|Poly")
_SYNTAX = (ast.Expression, ast.Constant, ast.List, ast.Tuple, ast.keyword, ast.Load, ast.BinOp, ast.UnaryOp)
_OPERATORS = (ast.Compare, ast.operator, ast.unaryop, ast.cmpop)


class Expression:
    """One factor of a formula, as written."""

    def __init__(self, parsed: Any) -> None:
        self._parsed, self.text = parsed, str(parsed.expr)
        self.is_name = parsed.eval_method.value == "lookup"
        self.annotations = (self.text,) if self.is_name else _annotations_in(self.text)

    def evaluated(self, table: pd.DataFrame, read: Callable[[str], Factor]) -> Factor:
        """The factor for these samples. ``read`` gives that of a bare annotation."""
        if self.is_name:
            return read(self.text)
        from formulaic import Formula
        from formulaic.parser.types import Term

        used = pd.DataFrame({name: column_of(table, name) for name in self.annotations}, table.index)
        context = {name: getattr(np, name) for name in _MATHS}
        try:
            with np.errstate(all="ignore"):
                matrix = Formula([Term([self._parsed])]).get_model_matrix(used, context, na_action="ignore")
            values = np.asarray(matrix, float)
        except Exception as error:  # formulaic passes on whatever a transform raises
            raise ValueError(
                f"{self.text!r} in the design cannot be worked out: {_first_line(error)}"
            ) from None
        if (bad := ~np.isfinite(values).all(axis=1)).any():
            raise ValueError(
                f"{self.text!r} in the design is not finite for sample {listing(table.index[bad])}."
            )
        if next(iter(matrix.model_spec.encoder_state.values()))[0].value != "categorical":
            # Some splines hold the constant, which the model has already.
            independent = varying(values) * np.sqrt(len(values))
            is_redundant = 0 < independent.shape[1] < values.shape[1]
            return Factor(self.text, self.annotations, numbers=independent if is_redundant else values)
        codes = np.unique(values[:, ::-1], axis=0, return_inverse=True)[1].ravel()  # in the columns' order
        return Factor(self.text, self.annotations, codes=codes)


def parsed(formula: str) -> list[tuple[Expression, ...]]:
    """A formula's terms, in the order written. There is always an intercept."""
    if not formula:
        return []
    from formulaic import Formula
    from formulaic.errors import FormulaicError

    if random := re.search(r"\(\s*1\s*\|\s*([^)]*?)\s*\)", formula):
        raise ValueError(f"A formula takes no {random[0]}. Leave it out, and pass block={random[1]!r}.")
    try:
        whole = Formula(formula, _ordering="none")
        terms = [term.factors for term in getattr(whole, "rhs", whole)]
    except (FormulaicError, SyntaxError, AttributeError) as error:
        raise ValueError(
            f"{formula!r} is not a formula such as '~ batch + group': {_first_line(error)} "
            "Put a name that has spaces or signs between backticks."
        ) from None
    terms = [[factor for factor in term if factor.eval_method.value != "literal"] for term in terms]
    return [tuple(map(Expression, term)) for term in terms if term]


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0]


def _annotations_in(text: str) -> tuple[str, ...]:
    """The names in an expression. A stored result brings its formula along, so it may run no other code."""
    quoted = re.findall(r"`([^`]*)`", text)
    plain = re.sub(r"`[^`]*`", "0", text)
    names = list(quoted)

    def check(node: ast.AST) -> None:
        children = list(ast.iter_child_nodes(node))
        if isinstance(node, ast.Call):
            called = ast.unparse(node.func).removeprefix("np.")
            if called not in _FUNCTIONS and not _CODINGS.fullmatch(called):
                raise ValueError(
                    f"A design cannot call {called!r}. It can: {listing(sorted(_FUNCTIONS), 40)}."
                )
            if called == "Q":
                names.extend(str(arg.value) for arg in node.args if isinstance(arg, ast.Constant))
            children = children[1:]
        elif isinstance(node, ast.Name | ast.Attribute) and _CODINGS.fullmatch(ast.unparse(node)):
            return
        elif isinstance(node, ast.Name):
            names.append(node.id)
        elif not isinstance(node, _SYNTAX + _OPERATORS):
            raise ValueError(f"{text!r} is more than a design can work out. Make it an annotation first.")
        for child in children:
            check(child)

    check(ast.parse(plain.strip(), mode="eval"))
    return tuple(dict.fromkeys(names))
