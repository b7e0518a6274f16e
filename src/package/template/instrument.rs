//! Rewrites a parsed template so that each of its steps is charged to the budget.
//!
//! The engine counts only iterations and depth. A template that calls itself twice at each of 100
//! levels is within both, and would never end.

use std::sync::Arc;

use gotmpl::parse::{CommandNode, Expr, ListNode, Node, Number, PipeNode, Pos};
use gotmpl::{Template, Value};

use super::budget::{Budget, STEP_COST};

/// The function `STEP cost value`, which charges for a step and passes its value on. No template can spell this name.
const STEP: &str = "<step>";

/// Rewrites every template that `engine` has. They must then be run by name.
pub(super) fn charge_steps(mut engine: Template, budget: &Arc<Budget>) -> Template {
    let names: Vec<String> = engine.templates().into_iter().map(Into::into).collect();
    for name in names {
        if let Some(mut tree) = engine.lookup(&name).cloned() {
            rewrite_list(&mut tree);
            engine = engine.add_parse_tree(&name, tree);
        }
    }
    let budget = budget.clone();
    engine.func(STEP, move |arguments| {
        let [Value::Int(cost), value] = arguments else { return Ok(Value::Nil) };
        // Comparing or slicing takes time in proportion to these. Maps are only ever looked into.
        let length = match value {
            Value::String(text) => text.len(),
            Value::List(items) => items.len() * size_of::<usize>(),
            _ => 0,
        };
        budget.charge(*cost as usize + length)?;
        Ok(value.clone())
    })
}

fn rewrite_list(list: &mut ListNode) {
    for node in &mut list.nodes {
        match node {
            Node::Action(action) => rewrite_pipeline(&mut action.pipe),
            Node::If(branch) | Node::Range(branch) | Node::With(branch) => {
                rewrite_pipeline(&mut branch.pipe);
                rewrite_list(&mut branch.body);
                if let Some(otherwise) = &mut branch.else_body {
                    rewrite_list(otherwise);
                }
            }
            Node::Template(call) => match &mut call.pipe {
                Some(pipeline) => rewrite_pipeline(pipeline),
                // Go passes nil to a template that is called with no argument, where the engine would pass the dot.
                None => call.pipe = Some(step_over(Expr::Nil(call.pos), STEP_COST)),
            },
            Node::List(list) => rewrite_list(list),
            Node::Text(_) | Node::Define(_) | Node::Break(_) | Node::Continue(_) => {}
        }
    }
}

/// Turns `f a | g` into `f (STEP cost a) | STEP cost | g | STEP cost`.
fn rewrite_pipeline(pipeline: &mut PipeNode) {
    for mut command in std::mem::take(&mut pipeline.commands) {
        let Some((head, operands)) = command.args.split_first_mut() else { continue };
        let after = step(command.pos, rewrite_expression(head));
        for operand in operands {
            let cost = rewrite_expression(operand);
            let position = operand.pos();
            let original = std::mem::replace(operand, Expr::Nil(position));
            *operand = Expr::Pipe(position, step_over(original, cost));
        }
        pipeline.commands.extend([command, after]);
    }
}

/// Rewrites the pipelines within `expression`, and gives the cost of what remains, which is looking up names.
fn rewrite_expression(expression: &mut Expr) -> usize {
    let (cost, fields) = match expression {
        Expr::Pipe(_, pipeline) => {
            rewrite_pipeline(pipeline);
            return STEP_COST;
        }
        Expr::Chain(_, inner, fields) => (rewrite_expression(inner), fields),
        Expr::Variable(_, name, fields) => (STEP_COST + name.len(), fields),
        Expr::Field(_, fields) => (STEP_COST, fields),
        _ => return STEP_COST,
    };
    cost + fields.iter().map(|field| field.len()).sum::<usize>()
}

fn step(pos: Pos, cost: usize) -> CommandNode {
    CommandNode { pos, args: vec![Expr::Identifier(pos, STEP.into()), Expr::Number(pos, Number::Int(cost as i64))] }
}

/// The pipeline `STEP cost operand`.
fn step_over(operand: Expr, cost: usize) -> PipeNode {
    let mut command = step(operand.pos(), cost);
    command.args.push(operand);
    PipeNode { pos: command.pos, decl: Vec::new(), commands: vec![command], is_assign: false }
}
