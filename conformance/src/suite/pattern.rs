//! Expected answers are patterns, so that a vector can leave open what its specification does.

use serde_json::{Map, Value};

use super::excerpt;

/// Checks `value`, found at `path` in the answer, and says where it first departs from `pattern`.
pub(super) fn check(pattern: &Value, value: &Value, path: &str) -> Result<(), String> {
    let holds = match (pattern, value) {
        (Value::Object(operator), _) if operator.keys().any(|key| key.starts_with('$')) => {
            return apply(operator, value, path);
        }
        (Value::Object(wanted), Value::Object(got)) => {
            let field = |key| got.get(key).unwrap_or(&Value::Null);
            return wanted.iter().try_for_each(|(key, each)| check(each, field(key), &format!("{path}.{key}")));
        }
        (Value::Array(wanted), Value::Array(got)) if wanted.len() == got.len() => {
            let mut pairs = wanted.iter().zip(got).enumerate();
            return pairs.try_for_each(|(index, (each, item))| check(each, item, &format!("{path}[{index}]")));
        }
        _ => pattern == value,
    };
    if holds { Ok(()) } else { Err(mismatch(pattern, value, path)) }
}

fn apply(operator: &Map<String, Value>, value: &Value, path: &str) -> Result<(), String> {
    let matches = |pattern: &Value, value: &Value| check(pattern, value, "").is_ok();
    let operands = |name| operator.get(name).and_then(Value::as_array);
    if let Some(all) = operands("$all_of") {
        return all.iter().try_for_each(|each| check(each, value, path));
    }
    if let (Some(filter), Some(pattern), Some(items)) = (operator.get("$where"), operator.get("$is"), value.as_array())
    {
        let chosen = items.iter().filter(|item| matches(filter, item)).cloned().collect();
        return check(pattern, &chosen, &format!("{path} where {filter}"));
    }
    let holds = match (operands("$any_of"), operands("$unordered"), value.as_array()) {
        (Some(choices), ..) => choices.iter().any(|each| matches(each, value)),
        (_, Some(wanted), Some(items)) => {
            let mut left: Vec<_> = items.iter().collect();
            let claim = |each| left.iter().position(|item| matches(each, item)).map(|at| left.remove(at)).is_some();
            wanted.len() == items.len() && wanted.iter().all(claim)
        }
        _ => false,
    };
    if holds { Ok(()) } else { Err(mismatch(&operator.clone().into(), value, path)) }
}

fn mismatch(pattern: &Value, value: &Value, path: &str) -> String {
    format!("{path}: expected {}, got {}", excerpt(&pattern.to_string()), excerpt(&value.to_string()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_form_takes_one_value_and_refuses_another() {
        for (pattern, good, bad) in [
            (json!({"a": 1}), json!({"a": 1, "b": 2}), json!({"b": 2})),
            (json!({"a": null}), json!({}), json!({"a": 0})),
            (json!([1, 2]), json!([1, 2]), json!([1, 2, 3])),
            (json!([1, 2]), json!([1, 2]), json!([2, 1])),
            (json!({"$any_of": [1, 2]}), json!(2), json!(3)),
            (json!({"$all_of": [{"a": 1}, {"b": 2}]}), json!({"a": 1, "b": 2}), json!({"a": 1})),
            (json!({"$unordered": [1, 1, 2]}), json!([2, 1, 1]), json!([1, 2, 2])),
            (json!({"$unordered": [1]}), json!([1]), json!([1, 1])),
            (json!({"$where": {"a": 1}, "$is": []}), json!([{"a": 2}]), json!([{"a": 2}, {"a": 1}])),
            (json!({"$where": 1, "$is": []}), json!([]), json!(null)),
        ] {
            assert_eq!(check(&pattern, &good, ""), Ok(()), "{pattern}");
            assert!(check(&pattern, &bad, "").is_err(), "{pattern}");
        }
    }

    #[test]
    fn a_misspelt_operator_matches_nothing() {
        assert!(check(&json!({"$one_of": [1]}), &json!(1), "").is_err());
    }

    #[test]
    fn a_mismatch_names_its_place() {
        let problem = check(&json!({"a": [1, {"b": 2}]}), &json!({"a": [1, {"b": 3}]}), "answer");
        assert_eq!(problem.unwrap_err(), "answer.a[1].b: expected 2, got 3");
    }
}
