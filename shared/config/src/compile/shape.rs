//! Reads a file into its shape: a serde type whose keys are all optional, and whose schema says which are required.
//!
//! Each value is tried on its own, and left out if it is wrong, so that one run reports them all. A key's doc comment
//! is what an editor shows, and completes the remedy "set it to …".

use std::collections::BTreeMap;

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use crate::report::{Location, suggest};

/// Keys for people and editors, allowed anywhere.
const IGNORED_KEYS: [&str; 2] = ["description", "$schema"];

/// An item that was wrong is `None`, so that the others keep their index.
pub(super) type List<T> = Option<Vec<Option<T>>>;
/// An object whose keys are the user's own names.
pub(super) type Named<Name, T> = Option<BTreeMap<Name, Option<T>>>;
/// Parses a file that holds nothing but this value, at its place.
type Trial<'a> = &'a dyn Fn(Value) -> serde_json::Result<()>;

pub(super) fn items<'r, T>(list: List<T>, place: Location<'r>) -> impl Iterator<Item = (T, Location<'r>)> {
    list.into_iter().flatten().enumerate().filter_map(move |(index, item)| Some((item?, place.index(index))))
}

pub(super) fn entries<'r, Name: ToString, T>(
    named: Named<Name, T>,
    place: Location<'r>,
) -> impl Iterator<Item = (Name, Option<T>, Location<'r>)> {
    named.into_iter().flatten().map(move |(name, value)| {
        let place = place.key(&name.to_string());
        (name, value, place)
    })
}

fn settings() -> SchemaSettings {
    SchemaSettings::draft2020_12().with(|settings| settings.inline_subschemas = true)
}

/// The schema for editors, which knows of no keys but the shape's.
pub(super) fn published<T: JsonSchema>() -> Value {
    let close = |schema: &mut Schema| {
        let Some(keys) = schema.get_mut("properties").and_then(Value::as_object_mut) else { return };
        // A variant has only some of its object's keys.
        if keys.values().all(|key| key.get("const").is_none()) {
            keys.extend(IGNORED_KEYS.map(|key| (key.to_owned(), json!({}))));
            schema.insert("unevaluatedProperties".to_owned(), false.into());
        }
    };
    settings().with_transform(RecursiveTransform(close)).into_generator().into_root_schema_for::<T>().into()
}

pub(super) fn read<T: DeserializeOwned + JsonSchema>(value: Value, place: &Location<'_>) -> Option<T> {
    let schema = settings().into_generator().into_root_schema_for::<T>();
    let sifted = sift(value, schema.as_value(), "", place, &|alone| serde_json::from_value::<T>(alone).map(drop))?;
    serde_json::from_value(sifted).map_err(|error| place.error(error, "correct the file")).ok()
}

/// What is right of a value. A list's or an object's `about` describes each thing in it.
fn sift(value: Value, schema: &Value, about: &str, place: &Location<'_>, trial: Trial<'_>) -> Option<Value> {
    // An optional object that has variants is "any of" that object and null.
    let schema = Some(&schema["anyOf"][0]).filter(|it| it["properties"].is_object()).unwrap_or(schema);
    let remedy = || format!("set it to {}", wanted(schema, about));
    let value = match value {
        Value::Null => return place.refuse("it is null", remedy()),
        // It names a value that the environment lacks.
        Value::String(_) if place.has_error() => return None,
        // A secret, which no finding may repeat.
        _ if schema["writeOnly"] == true => return Some(value),
        Value::Object(given) if schema["properties"].is_object() => return sift_keys(given, schema, place, trial),
        _ if schema["properties"].is_object() => {
            return place.refuse("this is not an object", "write it as { \"key\": value, … }");
        }
        Value::Object(given) if schema["additionalProperties"].is_object() => {
            let sift_entry = |(name, value): (String, Value)| {
                let place = place.key(&name);
                let trial = |value| trial(json!({ &name: value }));
                trial(Value::Null).map_err(|error| place.error(error, "rename it")).ok()?;
                Some((name.clone(), sift(value, &schema["additionalProperties"], about, &place, &trial)))
            };
            return Some(given.into_iter().filter_map(sift_entry).collect());
        }
        Value::Array(given) if schema["items"].is_object() => {
            let sift_item =
                |(index, item)| sift(item, &schema["items"], about, &place.index(index), &|it| trial(json!([it])));
            return Some(given.into_iter().enumerate().map(sift_item).collect());
        }
        // Padding that came along with a pasted value is never meant.
        Value::String(text) if !text.trim().is_empty() => text.trim().into(),
        other => other,
    };
    trial(value.clone()).map_err(|error| place.error(error, remedy())).ok()?;
    match schema["minimum"].as_u64().zip(schema["maximum"].as_u64()).zip(value.as_u64()) {
        Some(((least, most), number)) if !(least..=most).contains(&number) => {
            place.refuse(format!("{number} is out of range"), remedy())
        }
        _ => Some(value),
    }
}

fn sift_keys(mut given: Map<String, Value>, schema: &Value, place: &Location<'_>, trial: Trial<'_>) -> Option<Value> {
    let (variant, tag) = variant_of(&given, schema, place)?;
    let known = || [schema, variant].into_iter().filter_map(|it| it["properties"].as_object()).flatten();
    let mut kept = tag.clone();
    for (key, shape) in known() {
        let at = place.key(key);
        let about = shape["description"].as_str().unwrap_or_default();
        let value = given.shift_remove(key).filter(|value| !value.is_null());
        let is_required =
            [schema, variant].iter().filter_map(|it| it["required"].as_array()).any(|it| it.contains(&json!(key)));
        let trial = |value| trial(tag.clone().into_iter().chain([(key.clone(), value)]).collect());
        if shape["minItems"] == 1 && value.as_ref().is_none_or(|value| *value == json!([])) {
            at.error(format!("`{key}` is missing or empty"), "list at least one");
        } else if let Some(value) = value {
            kept.extend(sift(value, shape, about, &at, &trial).map(|value| (key.clone(), value)));
        } else if is_required {
            at.error(format!("`{key}` is missing"), format!("set it to {}", wanted(shape, about)));
        }
    }
    for key in given.keys().filter(|key| !IGNORED_KEYS.contains(&key.as_str())) {
        place
            .key(key)
            .error(format!("unknown key `{key}`"), suggest(key, known().map(|it| it.0.as_str()), "remove it"));
    }
    Some(kept.into())
}

/// Where one key says which others apply: the schema of those, and that key.
fn variant_of<'s>(
    given: &Map<String, Value>,
    schema: &'s Value,
    place: &Location<'_>,
) -> Option<(&'s Value, Map<String, Value>)> {
    let tag_of = |variant: &'s Value| {
        variant["properties"].as_object()?.iter().find_map(|(key, it)| Some((key, it["const"].as_str()?, variant)))
    };
    let variants = Vec::from_iter(schema["oneOf"].as_array().into_iter().flatten().filter_map(tag_of));
    let Some(&(key, ..)) = variants.first() else { return Some((&Value::Null, Map::new())) };
    let value = given.get(key).unwrap_or(&Value::Null);
    if let Some((_, name, variant)) = variants.iter().find(|(_, name, _)| value.as_str().map(str::trim) == Some(name)) {
        return Some((variant, Map::from_iter([(key.clone(), json!(name))])));
    }
    let problem = if value.is_null() { format!("`{key}` is missing") } else { format!("unknown {key} {value}") };
    place
        .key(key)
        .refuse(problem, format!("set it to {}", either(variants.iter().map(|(_, name, _)| json!(name)).collect())))
}

fn wanted(schema: &Value, about: &str) -> String {
    let each = if about.is_empty() { String::new() } else { format!(", each entry being {about}") };
    match schema["type"][0].as_str().or(schema["type"].as_str()) {
        Some("boolean") => "true or false, without quotes".to_owned(),
        Some("integer") => format!("a whole number from {} to {}", schema["minimum"], schema["maximum"]),
        Some("array") => format!("a list in [ ]{each}"),
        Some("object") if schema["properties"].is_object() => "an object in { }".to_owned(),
        Some("object") => format!("an object in {{ }}{each}"),
        _ if !about.is_empty() => about.to_owned(),
        _ if !choices(schema).is_empty() => either(choices(schema)),
        _ => "text in quotes".to_owned(),
    }
}

fn choices(schema: &Value) -> Vec<Value> {
    let list = |key: &str| schema[key].as_array().into_iter().flatten();
    let own = list("enum").chain(schema.get("const")).filter(|choice| !choice.is_null()).cloned();
    own.chain(list("anyOf").chain(list("oneOf")).flat_map(choices)).collect()
}

fn either(mut choices: Vec<Value>) -> String {
    let last = choices.pop().unwrap_or_default();
    format!("{} or {last}", Vec::from_iter(choices.iter().map(Value::to_string)).join(", "))
}
