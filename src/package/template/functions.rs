//! The Crossplane CLI's helpers, and those of Go's own functions that can make much from little.

use std::collections::BTreeMap;
use std::sync::Arc;

use gotmpl::{FuncMap, Result, TemplateError, Value};
use serde_json::Value as Json;

use super::budget::{Budget, TemplateLimit, WIDEST};
use crate::yaml;

type Function = fn(&Call<'_>) -> Result<Value>;

const FUNCTIONS: [(&str, Function); 9] = [
    ("dict", dict),
    ("indent", indent),
    ("toYAML", to_yaml),
    ("printf", printf),
    ("print", built_in),
    ("println", built_in),
    ("html", built_in),
    ("js", built_in),
    ("urlquery", built_in),
];

/// A call whose arguments have been charged to the budget.
struct Call<'a> {
    name: &'static str,
    arguments: &'a [Value],
    /// What each argument was charged.
    sizes: Vec<usize>,
    budget: &'a Budget,
}

/// The functions to add to the engine's, or to put in their place.
pub(super) fn all(budget: &Arc<Budget>) -> FuncMap {
    let mut functions = FuncMap::new();
    for (name, function) in FUNCTIONS {
        let budget = budget.clone();
        let charged = move |arguments: &[Value]| {
            let sizes = arguments.iter().map(|argument| budget.charge_whole(argument)).collect::<Result<_>>()?;
            function(&Call { name, arguments, sizes, budget: &budget })
        };
        functions.insert(name.into(), Arc::new(charged));
    }
    functions
}

/// Runs the engine's own function of the call's name, which only a template can reach.
fn built_in(call: &Call<'_>) -> Result<Value> {
    let operands: String = (0..call.arguments.len()).map(|index| format!(" (index . {index})")).collect();
    let text = gotmpl::execute(&format!("{{{{{}{operands}}}}}", call.name), &Value::List(call.arguments.into()))?;
    Ok(Value::String(text.into()))
}

fn printf(call: &Call<'_>) -> Result<Value> {
    if let [Value::String(format), operands @ ..] = call.arguments {
        super::printf::check(format, operands, &call.sizes[1..], call.budget)?;
    }
    built_in(call)
}

fn dict(call: &Call<'_>) -> Result<Value> {
    let mut fields = BTreeMap::new();
    for pair in call.arguments.chunks(2) {
        let [Value::String(key), value] = pair else {
            return Err(misuse("`dict` takes pairs of a string and a value"));
        };
        fields.insert(key.clone(), value.clone());
    }
    Ok(Value::Map(fields.into()))
}

/// As in the Crossplane CLI, the empty line after a final line break is indented too.
fn indent(call: &Call<'_>) -> Result<Value> {
    let [Value::Int(width @ 0..), Value::String(text)] = call.arguments else {
        return Err(misuse("`indent` takes a width and a string"));
    };
    let width = usize::try_from(*width).unwrap_or(usize::MAX);
    if width > WIDEST {
        return Err(call.budget.refuse(TemplateLimit::Width));
    }
    if text.is_empty() {
        return Ok(Value::String(text.clone()));
    }
    call.budget.charge(text.split('\n').count().saturating_mul(width))?;
    let margin = " ".repeat(width);
    Ok(Value::String(format!("{margin}{}", text.replace('\n', &format!("\n{margin}"))).into()))
}

fn to_yaml(call: &Call<'_>) -> Result<Value> {
    let [value] = call.arguments else { return Err(misuse("`toYAML` takes one value")) };
    Ok(Value::String(yaml::to_unescaped_string(&to_json(value)).trim_end_matches('\n').into()))
}

fn misuse(message: &str) -> TemplateError {
    TemplateError::Exec(message.into())
}

/// The fields of a JSON object, as a template's map.
pub(super) fn from_fields(fields: &serde_json::Map<String, Json>) -> Value {
    Value::Map(Arc::new(fields.iter().map(|(key, value)| (key.as_str().into(), from_json(value))).collect()))
}

fn from_json(json: &Json) -> Value {
    match json {
        Json::Null => Value::Nil,
        Json::Bool(flag) => Value::Bool(*flag),
        Json::Number(number) if let Some(integer) = number.as_i64() => Value::Int(integer),
        Json::Number(number) if let Some(integer) = number.as_u64() => Value::Uint(integer),
        Json::Number(number) => Value::Float(number.as_f64().unwrap_or_default()),
        Json::String(text) => Value::String(text.as_str().into()),
        Json::Array(items) => Value::List(items.iter().map(from_json).collect()),
        Json::Object(fields) => from_fields(fields),
    }
}

fn to_json(value: &Value) -> Json {
    match value {
        Value::Bool(flag) => (*flag).into(),
        Value::Int(integer) => (*integer).into(),
        Value::Uint(integer) => (*integer).into(),
        // Go's YAML library writes 2.0 as `2`.
        Value::Float(number) if *number == (*number as i64) as f64 => (*number as i64).into(),
        Value::Float(number) => (*number).into(),
        Value::String(text) => text.as_ref().into(),
        Value::List(items) => items.iter().map(to_json).collect(),
        Value::Map(fields) => fields.iter().map(|(key, value)| (key.as_ref(), to_json(value))).collect(),
        _ => Json::Null,
    }
}
