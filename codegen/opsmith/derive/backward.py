"""Makes a self-contained backward out of the adjoints: readable, and with what it needs of the forward."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from sympy import Expr, Symbol

from opsmith.derive.arrange import arranged
from opsmith.derive.axis_rules import zero_if_empty
from opsmith.derive.factor import combined
from opsmith.derive.graph import Graph
from opsmith.derive.identities import Identity
from opsmith.derive.reverse import MOST_NODES, Adjoint
from opsmith.derive.rewrite import Rewriter, Rewriting
from opsmith.derive.substitute import inlined
from opsmith.derive.terms import Term
from opsmith.errors import SpecError
from opsmith.ir.algebra import names_read, node_count, reachable, ungroup
from opsmith.ir.forms import Scan, Scatter
from opsmith.spec.model import Statement, gradient_name


class BackwardBuilder:
    """`identities` collects those that were needed to make the gradients readable."""

    def __init__(self, graph: Graph, forward: Sequence[Statement]) -> None:
        self.graph = graph
        self.identities: dict[Identity, None] = {}
        self._written = {statement.name: statement for statement in forward}
        self._rewriter = Rewriter(graph)
        self._gradients = [gradient_name(name) for name in graph.variant.wrt]

    def backward(self, adjoints: Sequence[Adjoint], given: Sequence[Statement]) -> tuple[Statement, ...]:
        """`given` holds lines that someone wrote, whose gradients take the place of the derived ones."""
        replaced = {line.name for line in given}
        reads = {a.name: [name for term in a.terms for name in names_read(term.expr)] for a in adjoints}
        needed = reachable([name for name in self._gradients if name not in replaced], reads)
        uses = Counter(name for reader in needed for name in reads[reader])
        derived = self._derived([adjoint for adjoint in adjoints if adjoint.name in needed], uses)
        lines = [*map(self._readable_line, given), *arranged(derived, self.graph)]
        return self._with_forward(lines)

    def _derived(self, adjoints: Iterable[Adjoint], uses: Counter[str]) -> list[Statement]:
        graph, rewriter = self.graph, self._rewriter
        dissolved: dict[str, Expr] = {}
        statements = []
        for adjoint in adjoints:
            parts = [inlined(term.expr, dissolved, graph) for term in adjoint.terms]
            if adjoint.name not in self._gradients:
                whole = combined([Term.of(part) for part in parts], graph)
                # What an adjoint cannot read may yet cancel against the factors that its users bring.
                repeatable = [] if whole.has(Scan, Scatter) else parts
                if node_count(whole) <= MOST_NODES and (
                    uses[adjoint.name] == 1
                    or any(rewriter.could_improve(rewriter.rewritten(part).expr) for part in repeatable)
                ):
                    dissolved[adjoint.name] = whole
                    continue
            terms = [Term.of(self._readable(part, adjoint.name)) for part in parts]
            axes = graph.scope[adjoint.name]
            if adjoint.name in self._gradients:
                terms = [zero_if_empty(term, axes, graph) for term in terms]
            statements.append(Statement(adjoint.name, combined(terms, graph), axes))
        return statements

    def _readable_line(self, line: Statement) -> Statement:
        if not self._rewriter.lacking(line.expr):
            return line
        hoisted = line.expr.xreplace(self.graph.reductions)
        return Statement(line.name, self._readable(hoisted, line.name), line.axes, location=line.location)

    def _readable(self, expr: Expr, name: str) -> Expr:
        rewriting = self._rewriter.rewritten(expr)
        if self._rewriter.lacking(rewriting.expr):
            raise self._refusal(expr, rewriting, name)
        self.identities |= dict.fromkeys(rewriting.used)
        return rewriting.expr

    def _refusal(self, expr: Expr, best: Rewriting, name: str) -> SpecError:
        variant = self.graph.variant
        lacking = self._rewriter.lacking(expr)
        lacking = lacking & self._rewriter.lacking(best.expr) or lacking
        tensors = " and ".join(f"'{tensor.name}'" for tensor in variant.inputs if tensor.name in lacking)
        subject = (
            f"{name} of {variant.label}" if name in self._gradients else f"the backward of {variant.label}"
        )
        if old := min(lacking & variant.overwritten.keys(), default=None):
            cause = f"{subject} needs the old '{old}', which '{variant.overwritten[old]}' overwrites"
            hint = f"keep a copy under `saved`, as in `old_{old} = {old}`, and compute from that"
            return SpecError(cause, variant.reads_location, hint)
        hint = f"add {tensors} to backward.reads"
        if best.divisors:
            divisors = " and ".join(sorted({read for base in best.divisors for read in names_read(base)}))
            hint += f"; working back from the results would divide by {divisors}, which may be 0"
        return SpecError(f"{subject} needs {tensors}, which it may not read", variant.reads_location, hint)

    def _with_forward(self, lines: list[Statement]) -> tuple[Statement, ...]:
        """Puts the forward's lines that the backward needs in front of it."""
        graph, definitions = self.graph, self._rewriter.definitions
        roots = [name for line in lines for name in names_read(line.expr)]
        needed = reachable(roots, {name: names_read(expr) for name, expr in definitions.items()})
        uses = Counter([*roots, *(read for name in needed for read in names_read(definitions[name]))])
        outside = set(roots)
        # A tensor's name would say that the backward reads or writes that tensor.
        changes = {
            Symbol(name): graph.declare(f"{name}_recomputed", graph.scope[name])
            for name in graph.variant.tensors
            if name in needed
        }
        repeated = []
        for name in (name for name in definitions if name in needed):
            expr = ungroup(definitions[name].xreplace(changes))
            written = self._written.get(name)
            if written is None and uses[name] == 1 and name not in outside:
                changes[Symbol(name)] = expr
            elif written is not None and expr == written.expr and Symbol(name) not in changes:
                repeated.append(written)
            else:
                renamed = changes.get(Symbol(name), Symbol(name)).name
                repeated.append(
                    replace(graph.statements[name], name=renamed, expr=expr, text="", rewrites=())
                )
        return (*repeated, *(_renamed(line, changes) for line in lines))


def _renamed(line: Statement, changes: dict[Symbol, Expr]) -> Statement:
    expr = line.expr.xreplace(changes)
    return line if expr == line.expr else replace(line, expr=expr, text="")
