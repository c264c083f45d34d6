//! Times and sums.

use gridpost_domain::shorten;
use jiff::tz::TimeZone;
use minijinja::value::{Kwargs, ValueKind};
use minijinja::{Environment, Error, State, Value};
use rust_decimal::Decimal;

use crate::invalid;

pub(crate) fn add_to(environment: &mut Environment<'_>, time_zone: TimeZone) {
    environment.add_filter("sum", sum);
    environment.add_filter("local", move |time: &Value, format: &str| {
        let time = gridpost_market::instant(time.to_string().trim(), &time_zone).map_err(invalid)?;
        jiff::fmt::strtime::format(format, &time.to_zoned(time_zone.clone())).map_err(invalid)
    });
}

fn decimal(value: &Value) -> Result<Decimal, Error> {
    let text = if value.kind() == ValueKind::Bool { u8::from(value.is_true()).to_string() } else { value.to_string() };
    let number = text.trim().parse().or_else(|_| Decimal::from_scientific(text.trim()));
    number.map_err(|_| invalid(format!("`sum` cannot add `{}`", shorten(&text, 40))))
}

/// Takes the arguments of the built-in one, which adds in binary and refuses text.
fn sum(
    state: &State<'_, '_>,
    values: Value,
    attribute: Option<&str>,
    start: Option<Value>,
    named: Kwargs,
) -> Result<Value, Error> {
    let attribute = attribute.or(named.get("attribute")?);
    let start = start.or(named.get("start")?).unwrap_or(0.into());
    named.assert_all_used()?;
    if values.is_undefined() || start.kind() == ValueKind::Seq {
        let named = Kwargs::from_iter([("start", start)]);
        return minijinja::filters::sum(state, values, attribute, None, named);
    }
    let step = |value: Value, key: &str| value.get_item(&key.parse::<usize>().map_or_else(|_| key.into(), Value::from));
    let mut total = decimal(&start)?;
    let mut is_whole = start.is_integer();
    for value in values.try_iter()? {
        state.consume_fuel(1)?;
        let value = attribute.into_iter().flat_map(|path| path.split('.')).try_fold(value, step)?;
        if !value.is_none() && !value.is_undefined() {
            let term = decimal(&value)?;
            total = total.checked_add(term).ok_or_else(|| invalid("the sum has more than 28 digits"))?;
            is_whole &= term.scale() == 0;
        }
    }
    let digits = total.normalize().to_string();
    Ok(match (digits.parse::<i128>(), digits.parse::<f64>()) {
        (Ok(whole), _) if is_whole => whole.into(),
        (_, Ok(number)) if number.to_string() == digits => number.into(),
        // A float would change it. These digits are a number in every kind of output.
        _ => Value::from_safe_string(digits),
    })
}
