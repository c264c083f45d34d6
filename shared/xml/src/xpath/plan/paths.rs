//! Location paths. The engine takes each step from each node anew, so one that goes up and down again is quadratic.

use xsd_schema::namespace::QualifiedName;
use xsd_schema::types::NameTest;
use xsd_schema::xpath::ast::{
    Axis, ContextItemNode, ExprNode, FilterExprNode, KindTest, NodeTest, PathExprNode, PathStepNode,
};
use xsd_schema::xpath::{AstNode, AstNodeId};

use super::{Dependence, Hook, NOWHERE, PlannedExpression, XPathPlanner, not_in_1_0};
use crate::xpath::syntax::{ValueKind, any_node, as_step, uri_of};

fn goes_up(step: &PathStepNode) -> bool {
    matches!(step.axis, Axis::Parent | Axis::Ancestor | Axis::AncestorOrSelf)
}

fn goes_sideways(step: &PathStepNode) -> bool {
    matches!(step.axis, Axis::FollowingSibling | Axis::PrecedingSibling | Axis::Following | Axis::Preceding)
}

fn is_double_slash(step: &PathStepNode) -> bool {
    step.axis == Axis::DescendantOrSelf
        && matches!(step.test, NodeTest::Kind(KindTest::AnyKind))
        && step.predicates.is_empty()
}

struct Predicates {
    ids: Vec<AstNodeId>,
    /// Some of them look at a node's position.
    need_position: bool,
}

impl XPathPlanner<'_> {
    pub(super) fn path(&mut self, path: &PathExprNode) -> Result<PlannedExpression, String> {
        let (start, steps) = match path.steps.split_first() {
            Some((first, steps)) if !path.is_absolute && as_step(self.source, *first).is_none() => {
                let start = self.term(*first)?;
                if steps.is_empty() {
                    return Ok(start);
                }
                (Some(self.operand(start, ValueKind::Nodes)?), self.steps(steps)?)
            }
            _ => (None, self.steps(&path.steps)?),
        };
        let (id, reach) = match start {
            Some(start) => (self.onward(start.id, &steps), start.reach),
            None if path.is_absolute => (self.absolute(&steps), Dependence::Ancestors(Vec::new())),
            None => {
                let climb = steps.iter().take_while(|step| goes_up(step) || step.axis == Axis::SelfAxis).count();
                let reach = if steps[..climb].iter().any(goes_up) {
                    Dependence::Ancestors(vec![self.relative(&steps[..climb])])
                } else {
                    Dependence::ContextNode
                };
                (self.relative(&steps), reach)
            }
        };
        Ok(PlannedExpression { id, kind: ValueKind::Nodes, reach })
    }

    pub(super) fn filter(&mut self, filter: &FilterExprNode) -> Result<PlannedExpression, String> {
        let base = self.term(filter.base)?;
        let base = self.operand(base, ValueKind::Nodes)?;
        let predicates = self.predicates(&filter.predicates)?.ids;
        Ok(PlannedExpression {
            id: self.arena.add(AstNode::FilterExpr(FilterExprNode::new(base.id, predicates, NOWHERE))),
            ..base
        })
    }

    pub(super) fn context_node(&mut self) -> PlannedExpression {
        let id = self.arena.add(AstNode::ContextItem(ContextItemNode::new(NOWHERE)));
        PlannedExpression { id, kind: ValueKind::Nodes, reach: Dependence::ContextNode }
    }

    fn predicates(&mut self, source: &[AstNodeId]) -> Result<Predicates, String> {
        let mut predicates = Vec::new();
        let mut need_position = false;
        for id in source {
            let term = self.term(*id)?;
            let kind = if term.kind == ValueKind::Number { ValueKind::Number } else { ValueKind::Boolean };
            need_position |= kind == ValueKind::Number || matches!(term.reach, Dependence::ContextPosition);
            predicates.push(self.operand(term, kind)?.id);
        }
        Ok(Predicates { ids: predicates, need_position })
    }

    /// `//x` becomes a search for `x`, where the engine would first collect every node.
    fn steps(&mut self, source: &[AstNodeId]) -> Result<Vec<PathStepNode>, String> {
        let mut steps: Vec<PathStepNode> = Vec::new();
        for id in source {
            let Some(step) = as_step(self.source, *id) else { return not_in_1_0("a call or a bracket after `/`") };
            let Predicates { ids: predicates, need_position } = self.predicates(&step.predicates)?;
            let step = PathStepNode { predicates, resolved_test: self.resolve(&step.test)?, ..step };
            if step.axis != Axis::Child || steps.pop_if(|last| is_double_slash(last)).is_none() {
                steps.push(step);
            } else if need_position {
                let search = PathStepNode { axis: Axis::Descendant, predicates: Vec::new(), ..step.clone() };
                steps.extend([search, any_node(Axis::Parent), step]);
            } else {
                let filter = PathStepNode { predicates: step.predicates.clone(), ..any_node(Axis::SelfAxis) };
                steps.push(PathStepNode { axis: Axis::Descendant, predicates: Vec::new(), ..step });
                steps.extend((!filter.predicates.is_empty()).then_some(filter));
            }
        }
        Ok(steps)
    }

    fn resolve(&self, test: &NodeTest) -> Result<Option<NameTest>, String> {
        let name = match test {
            NodeTest::Name(name) => name,
            NodeTest::Kind(KindTest::AnyKind | KindTest::Text | KindTest::Comment) => return Ok(None),
            NodeTest::Kind(KindTest::ProcessingInstruction(_)) => return Ok(None),
            NodeTest::Kind(other) => return not_in_1_0(&format!("`{other}`")),
        };
        let uri = name.prefix.as_deref().map(|prefix| uri_of(prefix, self.prefixes)).transpose()?;
        Ok(Some(match (uri, name.local_name.as_deref().map(|local| self.names.add(local))) {
            (None, None) => NameTest::Wildcard,
            (None, Some(local)) => NameTest::NamespaceWildcard(local),
            (Some(uri), None) => NameTest::LocalWildcard(self.names.add(uri)),
            (Some(uri), Some(local)) => {
                NameTest::QName(QualifiedName::new((!uri.is_empty()).then(|| self.names.add(uri)), local, None))
            }
        }))
    }

    /// A search of the whole document for one name is shared by all of a message's expressions.
    fn absolute(&mut self, steps: &[PathStepNode]) -> AstNodeId {
        if let [search @ PathStepNode { resolved_test: Some(NameTest::QName(wanted)), .. }, rest @ ..] = steps
            && search.axis == Axis::Descendant
            && search.predicates.is_empty()
        {
            let uri = wanted.namespace_uri.map_or("", |uri| self.names.resolve_ref(uri));
            let name = format!("{{{uri}}}{}", self.names.resolve_ref(wanted.local_name)).into();
            let search = self.arena.add(AstNode::PathStep(search.clone()));
            let body = self.arena.add(AstNode::PathExpr(PathExprNode::absolute(vec![search], NOWHERE)));
            let found = self.hook(Hook::Remember { name, body }, &[]);
            return self.onward(found, rest);
        }
        let steps = self.chain(steps);
        self.arena.add(AstNode::PathExpr(PathExprNode::absolute(steps, NOWHERE)))
    }

    fn relative(&mut self, steps: &[PathStepNode]) -> AstNodeId {
        let steps = self.chain(steps);
        self.arena.add(AstNode::PathExpr(PathExprNode::relative(steps, NOWHERE)))
    }

    fn onward(&mut self, start: AstNodeId, steps: &[PathStepNode]) -> AstNodeId {
        let start = self.arena.add(AstNode::Expr(ExprNode::single(start, NOWHERE)));
        let steps = [vec![start], self.chain(steps)].concat();
        self.arena.add(AstNode::PathExpr(PathExprNode::relative(steps, NOWHERE)))
    }

    /// The engine drops repeated nodes only before something that is not a plain step, such as `.`.
    fn chain(&mut self, steps: &[PathStepNode]) -> Vec<AstNodeId> {
        let mut chain = Vec::new();
        for (index, step) in steps.iter().enumerate() {
            chain.push(self.arena.add(AstNode::PathStep(step.clone())));
            let rest @ [next, ..] = &steps[index + 1..] else { break };
            if goes_up(step) && !goes_up(next) {
                let rest = self.relative(rest);
                let ancestor = self.context_node().id;
                chain.push(self.remember(rest, &[ancestor]));
                break;
            }
            if goes_up(step) || goes_sideways(step) {
                chain.push(self.context_node().id);
            }
        }
        chain
    }
}
