//! A tool's parameters as one plain object. Anthropic and OpenAI refuse a whole request if any schema has
//! alternatives at its root. The tool itself still checks what it is given.

use serde_json::{Value, json};

use crate::{items, string};

const COMBINERS: [&str; 3] = ["allOf", "anyOf", "oneOf"];
/// How many parts of a schema are visited, since references may lead in a circle.
const MOST_PARTS: u32 = 500;

pub fn flatten(schema: &mut Value) {
    if !schema.is_object() || COMBINERS.iter().chain(&["$ref"]).all(|word| schema[word].is_null()) {
        return;
    }
    let mut flat = Flat { root: schema, properties: Default::default(), choices: Vec::new(), parts: 0 };
    let required = flat.gather(schema);
    let Flat { properties, choices, .. } = flat;
    let properties = properties.into_iter().map(|(name, mut forms)| {
        (name, if forms.len() == 1 { forms.remove(0) } else { json!({"anyOf": forms}) })
    });
    schema["properties"] = Value::Object(properties.collect());
    schema["required"] = required.into();
    schema["type"] = "object".into();
    if !choices.is_empty() {
        schema["description"] =
            format!("{} {}", string(&schema["description"]), choices.join(" ")).trim().into();
    }
    if let Some(members) = schema.as_object_mut() {
        members.retain(|name, _| !COMBINERS.contains(&name.as_str()) && name != "$ref");
    }
}

struct Flat<'a> {
    root: &'a Value,
    /// Each form that a property takes.
    properties: std::collections::BTreeMap<String, Vec<Value>>,
    /// What the alternatives required, in words.
    choices: Vec<String>,
    parts: u32,
}

impl Flat<'_> {
    /// Gives the names that `part` requires, whichever alternative is taken.
    fn gather(&mut self, part: &Value) -> Vec<String> {
        self.parts += 1;
        if self.parts > MOST_PARTS {
            return Vec::new();
        }
        for (name, form) in part["properties"].as_object().into_iter().flatten() {
            let forms = self.properties.entry(name.clone()).or_default();
            forms.extend((!forms.contains(form)).then(|| form.clone()));
        }
        let mut required: Vec<_> = items(&part["required"]).iter().map(|it| string(it).to_owned()).collect();
        let target = string(&part["$ref"]).strip_prefix('#').and_then(|path| self.root.pointer(path));
        for part in items(&part["allOf"]).iter().chain(target) {
            required.extend(self.gather(part));
        }
        for word in ["anyOf", "oneOf"] {
            let sets: Vec<_> = items(&part[word]).iter().map(|part| self.gather(part)).collect();
            let common = sets.iter().flatten().filter(|name| sets.iter().all(|set| set.contains(name)));
            required.extend(common.cloned());
            if sets.iter().all(|set| !set.is_empty()) && sets.iter().any(|set| *set != sets[0]) {
                let sets: Vec<_> = sets.iter().map(|set| set.join(" and ")).collect();
                self.choices.push(format!("Give {}.", sets.join(", or else ")));
            }
        }
        required.sort();
        required.dedup();
        required
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn alternatives_become_one_object_that_requires_what_they_all_do() {
        let by_id = json!({"properties": {"by": {"const": 1}, "id": {}}, "required": ["by", "id"]});
        let by_url = json!({"properties": {"by": {"const": 2}, "url": {}}, "required": ["by", "url"]});
        let mut schema =
            json!({"$defs": {"u": by_url}, "allOf": [{"oneOf": [by_id, {"$ref": "#/$defs/u"}]}]});
        flatten(&mut schema);
        let flat = json!({
            "$defs": {"u": by_url},
            "type": "object",
            "description": "Give by and id, or else by and url.",
            "properties": {"by": {"anyOf": [{"const": 1}, {"const": 2}]}, "id": {}, "url": {}},
            "required": ["by"],
        });
        assert_eq!(schema, flat);
    }

    #[test]
    fn a_circle_of_references_ends() {
        let mut schema = json!({"anyOf": [{"$ref": "#"}, {"$ref": "#"}]});
        flatten(&mut schema);
        assert_eq!(schema, json!({"type": "object", "properties": {}, "required": []}));
    }
}
