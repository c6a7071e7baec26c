//! `ollie run --schema`: holding an answer to a JSON Schema.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result, anyhow};
use boon::{Compiler, SchemaIndex, Schemas};
use serde_json::Value;

pub struct Schema {
    text: String,
    compiled: Schemas,
    index: SchemaIndex,
}

impl Schema {
    pub fn load(path: &Path) -> Result<Self> {
        let load = || {
            let typed = File::open(path).and_then(text::read_typed)?;
            let value: Value = serde_json::from_str(&text::strict_json(&typed))?;
            let text = value.to_string();
            let mut compiled = Schemas::new();
            let mut compiler = Compiler::new();
            compiler.enable_format_assertions();
            // So that a `$ref` finds the files beside it.
            let place = std::path::absolute(path)?.to_string_lossy().replace('#', "_");
            compiler.add_resource(&place, value).map_err(|error| anyhow!("{error:#}"))?;
            let index = compiler.compile(&place, &mut compiled).map_err(|error| anyhow!("{error:#}"))?;
            anyhow::Ok(Self { text, compiled, index })
        };
        load().with_context(|| format!("the schema {}", path.display()))
    }

    /// What the model is told after the prompt.
    pub fn demand(&self) -> String {
        format!(
            "Your final answer must be one JSON value and nothing else, valid against this JSON Schema:\n{}",
            self.text
        )
    }

    /// The JSON in `answer`, or else what is wrong with it. Models often put it in a fence.
    pub fn check<'a>(&self, answer: &'a str) -> Result<&'a str, String> {
        let fenced = || Some(answer.split_once("```")?.1.split_once('\n')?.1.rsplit_once("```")?.0);
        let is_json = serde_json::from_str::<Value>(answer).is_ok();
        let json = fenced().filter(|_| !is_json).unwrap_or(answer).trim();
        let value = serde_json::from_str(json).map_err(|error| format!("it is not JSON: {error}"))?;
        let checked = self.compiled.validate(&value, self.index);
        checked.map(|()| json).map_err(|error| text::abridged(&error.to_string(), 4000))
    }
}
