//! Checks a call of `printf` before the engine makes it.

use std::sync::LazyLock;

use gotmpl::{Result, TemplateError, Value};
use regex::{Captures, Regex};

use super::budget::{Budget, TemplateLimit, WIDEST};

/// Go's `%[flags][width][.precision]verb`, in which `[n]` may choose the operand for a `*` or for the verb.
static DIRECTIVE: LazyLock<Regex> = LazyLock::new(|| {
    let number = r"(?:\[[0-9]+\])?\*|[0-9]*";
    let pattern = format!(
        r"(?s)%(?<flags>[-+# 0]*)(?<width>{number})(?:\.(?<precision>{number}))?(?<index>\[[0-9]+\])?(?<verb>.?)"
    );
    Regex::new(&pattern).expect("the pattern is valid")
});

/// Charges for the most that `format` can make, since `%[1]s` can repeat an operand any number of times.
/// Refuses a directive for which the engine would print something other than Go does.
pub(super) fn check(format: &str, operands: &[Value], sizes: &[usize], budget: &Budget) -> Result<()> {
    let mut next = 0;
    for directive in DIRECTIVE.captures_iter(format) {
        let mut widest = 0;
        for number in ["width", "precision"].into_iter().filter_map(|part| directive.name(part)) {
            let number = match number.as_str().strip_suffix('*') {
                Some(index) => {
                    let operand = operands.get(take_operand(index, &mut next));
                    operand.and_then(Value::as_int).map_or(0, i64::unsigned_abs)
                }
                None if number.is_empty() => 0,
                None => number.as_str().parse().unwrap_or(u64::MAX),
            };
            widest = widest.max(number);
        }
        if widest > WIDEST as u64 {
            return Err(budget.refuse(TemplateLimit::Width));
        }
        if &directive[0] == "%%" {
            continue;
        }
        let index = take_operand(directive.name("index").map_or("", |index| index.as_str()), &mut next);
        let (Some(operand), Some(size)) = (operands.get(index), sizes.get(index)) else {
            return Err(TemplateError::Exec(format!("`printf` has no value for `{}`", &directive[0])));
        };
        if !is_as_in_go(&directive, operand) {
            let message = format!("`printf` does not support `{}` for this {}", &directive[0], operand.type_name());
            return Err(TemplateError::Exec(message));
        }
        budget.charge(size + widest as usize)?;
    }
    Ok(())
}

/// The position of the operand that `index` names, such as `[2]`, or of the next one if `index` is empty.
fn take_operand(index: &str, next: &mut usize) -> usize {
    let position = match index.trim_matches(['[', ']']) {
        "" => *next,
        digits => digits.parse::<usize>().ok().and_then(|number| number.checked_sub(1)).unwrap_or(usize::MAX),
    };
    *next = position.saturating_add(1);
    position
}

fn is_as_in_go(directive: &Captures<'_>, operand: &Value) -> bool {
    let verb = &directive["verb"];
    let has_flag = |flag| directive["flags"].contains(flag);
    let has_precision = directive.name("precision").is_some();
    if verb.is_empty() || !"vsqtdboxXcUeEfFgG".contains(verb) {
        return false;
    }
    match operand {
        // Go applies the directive to each member.
        Value::List(_) | Value::Map(_) => {
            verb == "v" && directive["width"].is_empty() && !has_precision && !has_flag('#')
        }
        Value::Int(_) | Value::Uint(_) if verb == "q" => matches!(operand.as_int(), Some(0x20..0x7f)),
        Value::Int(_) | Value::Uint(_) => !(verb == "v" && has_flag('0')),
        Value::Float(_) if verb == "v" => !has_flag('0') && !has_flag('#') && !has_precision,
        Value::Float(_) => "eEfFgG".contains(verb) && !has_flag('#'),
        Value::String(_) if has_flag('#') => verb == "q" || verb == "s",
        _ => !has_flag('0'),
    }
}
