//! Runs CEL expressions that others wrote, on an interpreter that has no limits of its own.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use kube_cel::KubeCelExt;
use kube_cel::cel::common::ast::{CallExpr, EntryExpr, Expr, IdedExpr, operators};
use kube_cel::cel::context::VariableResolver;
use kube_cel::cel::{self, Context, ExecutionError, Value};

/// The parser and the interpreter both recurse once for each operator.
const LONGEST_RULE: usize = 4096;
/// The API server allows one rule a cost of a million, and one iteration of a loop costs several.
const MAX_ITERATIONS: usize = 300_000;
/// A variable that is true until the limit is reached. No expression can spell its name.
const MAY_ITERATE: &str = "@may_iterate";

static FUNCTIONS: LazyLock<Context<'static>> = LazyLock::new(|| Context::default().with_all());

/// An expression whose loops count their iterations.
pub(super) struct Program(IdedExpr);

impl Program {
    /// `None` if the expression is too long, or the interpreter does not support it.
    pub fn compile(text: &str) -> Option<Self> {
        if text.len() > LONGEST_RULE {
            return None;
        }
        let parsed = cel::Program::compile(text).ok()?;
        let mut expression = parsed.expression().clone();
        limit_loops(&mut expression).map(|()| Self(expression))
    }

    /// `None` if it loops for too long.
    pub fn run(&self, this: &Value) -> Option<Result<Value, ExecutionError>> {
        let counter = IterationCounter::default();
        let mut scope = FUNCTIONS.new_inner_scope();
        scope.add_variable_from_value("self", this.clone());
        scope.set_variable_resolver(&counter);
        let result = Value::resolve(&self.0, &scope);
        (counter.0.load(Ordering::Relaxed) <= MAX_ITERATIONS).then_some(result)
    }
}

#[derive(Default)]
struct IterationCounter(AtomicUsize);

impl VariableResolver for IterationCounter {
    fn resolve(&self, variable: &str) -> Option<Value> {
        (variable == MAY_ITERATE).then(|| (self.0.fetch_add(1, Ordering::Relaxed) < MAX_ITERATIONS).into())
    }
}

/// Adds the iteration limit to the condition of every loop. `None` for a form at which the interpreter would panic.
fn limit_loops(expression: &mut IdedExpr) -> Option<()> {
    match &mut expression.expr {
        Expr::Ident(_) | Expr::Literal(_) => Some(()),
        Expr::Select(select) => limit_loops(&mut select.operand),
        Expr::Call(call) => call.target.as_deref_mut().into_iter().chain(&mut call.args).try_for_each(limit_loops),
        Expr::List(list) => list.elements.iter_mut().try_for_each(limit_loops),
        Expr::Map(map) => map.entries.iter_mut().try_for_each(|entry| match &mut entry.expr {
            EntryExpr::MapEntry(entry) => limit_loops(&mut entry.key).and_then(|()| limit_loops(&mut entry.value)),
            EntryExpr::StructField(_) => None,
        }),
        Expr::Comprehension(repeat) => {
            let may_iterate = IdedExpr { id: 0, expr: Expr::Ident(MAY_ITERATE.into()) };
            let args = vec![std::mem::take(&mut repeat.loop_cond), may_iterate];
            repeat.loop_cond.expr =
                Expr::Call(CallExpr { func_name: operators::LOGICAL_AND.into(), target: None, args });
            [&mut repeat.iter_range, &mut repeat.loop_step].into_iter().try_for_each(limit_loops)
        }
        Expr::Struct(_) | Expr::Unspecified => None,
    }
}
