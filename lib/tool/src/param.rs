//! One `# param:` line.

use serde_json::{Value, json};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Param {
    pub name: String,
    pub optional: bool,
    kind: Kind,
    description: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    String,
    Integer,
    Number,
    Boolean,
    Array,
    Object,
    /// An array of strings.
    Words,
}

impl Kind {
    const DECLARABLE: [Self; 6] =
        [Self::String, Self::Integer, Self::Number, Self::Boolean, Self::Array, Self::Object];

    fn name(self) -> &'static str {
        match self {
            Self::String => "string",
            Self::Integer => "integer",
            Self::Number => "number",
            Self::Boolean => "boolean",
            Self::Array => "array",
            Self::Object => "object",
            Self::Words => "array of strings",
        }
    }
}

impl Param {
    /// Reads `NAME TYPE[?] [description]`.
    pub fn parse(line: &str) -> Result<Self, String> {
        let (name, rest) = text::first_word(line);
        let (kind, description) = text::first_word(rest);
        if kind.is_empty() {
            return Err("expected param: NAME TYPE[?] [description]".into());
        }
        if !name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '-')) {
            return Err(format!("a parameter's name holds only letters, digits, _ and -, not {name:?}"));
        }
        let (kind, optional) = kind.strip_suffix('?').map_or((kind, false), |kind| (kind, true));
        let Some(kind) = Kind::DECLARABLE.into_iter().find(|k| k.name().eq_ignore_ascii_case(kind)) else {
            return Err(format!(
                "{kind:?} is not a type; use {}",
                Kind::DECLARABLE.map(Kind::name).join(", ")
            ));
        };
        Ok(Self { name: name.to_owned(), optional, kind, description: text::plain(description) })
    }

    /// The one parameter of a tool that declares none.
    pub fn words(usage: &str) -> Self {
        Self { name: "args".into(), optional: true, kind: Kind::Words, description: usage.to_owned() }
    }

    pub fn usage(&self) -> String {
        let name = self.name.to_uppercase();
        if self.optional { format!("[{name}]") } else { name }
    }

    /// How a refusal reminds the model of it.
    pub fn reminder(&self) -> String {
        format!("{} ({}{})", self.name, if self.optional { "optional " } else { "" }, self.kind.name())
    }

    pub fn schema(&self) -> Value {
        let mut schema = match self.kind {
            Kind::Words => json!({"type": "array", "items": {"type": "string"}}),
            // Some providers refuse an array that has no `items`.
            Kind::Array => json!({"type": "array", "items": {}}),
            kind => json!({"type": kind.name()}),
        };
        if !self.description.is_empty() {
            schema["description"] = json!(self.description);
        }
        schema
    }

    /// What a word of a command line stands for. A boolean's own name means true.
    pub fn read(&self, word: &str) -> Value {
        match self.kind {
            _ if word.is_empty() && self.optional => Value::Null,
            Kind::String => word.into(),
            Kind::Boolean if word.trim_start_matches('-').eq_ignore_ascii_case(&self.name) => true.into(),
            _ => serde_json::from_str(word).unwrap_or_else(|_| word.into()),
        }
    }

    /// `value` as the tool should see it, if it is of this parameter's type.
    pub fn accept(&self, value: &Value) -> Result<Value, String> {
        let accepted = match (self.kind, value) {
            // To JSON Schema 5.0 is an integer, but not to a shell.
            (Kind::Integer, Value::Number(n)) if n.is_f64() => {
                n.as_f64().filter(|n| n.fract() == 0.0 && n.abs() < 9e15).map(|n| json!(n as i64))
            }
            (Kind::Words, Value::Array(items)) => items.iter().all(Value::is_string).then(|| value.clone()),
            (Kind::String, Value::String(_))
            | (Kind::Integer | Kind::Number, Value::Number(_))
            | (Kind::Boolean, Value::Bool(_))
            | (Kind::Array, Value::Array(_))
            | (Kind::Object, Value::Object(_)) => Some(value.clone()),
            _ => None,
        };
        accepted.ok_or_else(|| {
            format!("{} must be a JSON {}, not {}", self.name, self.kind.name(), glimpse(value))
        })
    }
}

/// Enough of `value` to know it by.
pub(crate) fn glimpse(value: &Value) -> String {
    text::abridged(&value.to_string(), 80).replace('\n', " ")
}
