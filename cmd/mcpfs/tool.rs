//! A server's tool as a script, as an entry of the index, and its results as text and images.

use std::collections::HashSet;

use rmcp::model::CallToolResult;
use serde::Serialize;
use serde_json::{Value, json};

use crate::secrets::Secrets;

const MAX_TOOLS: usize = 1024;
/// The longest name of a file.
const MAX_NAME: usize = 255;
/// How much of a description goes into the index.
const SUMMARY: usize = 300;

const BODY: &str = include_str!("call.sh");

#[derive(Clone, Default)]
pub struct Tool {
    /// `SERVER__TOOL`, of characters that are safe in a file's name and a function's.
    pub name: String,
    pub own_name: String,
    /// On one line.
    description: String,
    schema: Value,
    pub readonly: bool,
}

pub fn is_plain(c: char) -> bool {
    c.is_ascii_alphanumeric() || "_-".contains(c)
}

pub fn unknown(name: &str) -> String {
    format!("there is no tool {:?}; t/idx lists them", text::abridged(name, MAX_NAME))
}

fn one_line(text: &str) -> String {
    text::plain(text).split_whitespace().collect::<Vec<_>>().join(" ")
}

pub fn catalog(server: &str, secrets: &Secrets, listed: &[rmcp::model::Tool]) -> Vec<Tool> {
    let mut taken = HashSet::new();
    let tool = |listed: &rmcp::model::Tool| {
        let mut fields = json!(listed);
        secrets.hide_in(&mut fields);
        let plain = listed.name.replace(|c| !is_plain(c), "_");
        let mut name = format!("{server}__{plain}");
        while !taken.insert(name.clone()) {
            name.push('_');
        }
        Tool {
            name,
            own_name: listed.name.to_string(),
            description: one_line(fields["description"].as_str().unwrap_or_default()),
            readonly: fields["annotations"]["readOnlyHint"] == true,
            schema: fields["inputSchema"].take(),
        }
    };
    listed.iter().take(MAX_TOOLS).map(tool).filter(|tool| tool.name.len() <= MAX_NAME).collect()
}

impl Tool {
    /// Stands for any tool of a server that has not listed its own.
    pub fn presumed(name: &str) -> Self {
        Self { name: name.to_owned(), ..Self::default() }
    }

    /// As in `'{"path": string, "limit"?: integer}'`.
    fn usage(&self) -> String {
        let parameter = |(name, schema): (&String, &Value)| {
            let is_required =
                self.schema["required"].as_array().is_some_and(|all| all.contains(&json!(name)));
            let kind = schema["type"].as_str().unwrap_or("any");
            format!("{}{}: {kind}", json!(name), if is_required { "" } else { "?" })
        };
        let parameters: Vec<_> =
            self.schema["properties"].as_object().into_iter().flatten().map(parameter).collect();
        one_line(&format!("'{{{}}}'", parameters.join(", ")))
    }

    pub fn index_entry(&self) -> String {
        let (head, rest) = self.description.split_at(self.description.floor_char_boundary(SUMMARY));
        let more = if rest.is_empty() { "" } else { "..." };
        format!("## {}\ndescription: {head}{more}\nargs: {}\n\n", self.name, self.usage())
    }

    fn header(&self) -> [String; 3] {
        let schema = one_line(&self.schema.to_string());
        [
            format!("description: {}", self.description),
            format!("args: {}", self.usage()),
            format!("schema: {schema}"),
        ]
    }

    pub fn documentation(&self) -> String {
        format!("## {}\n{}\n", self.name, self.header().join("\n"))
    }

    pub fn script(&self) -> String {
        format!("#!/bin/sh\n# {}\n\ntool={}\n{BODY}", self.header().join("\n# "), self.name)
    }

    pub fn function(&self) -> Value {
        let Self { name, description, schema, readonly, .. } = self;
        json!({"name": name, "description": description, "parameters": schema, "readonly": readonly})
    }
}

/// What a call came to, in the form that `mcp.result` gives.
#[derive(Serialize)]
pub struct Reply {
    pub is_error: bool,
    /// Whatever is not text has a mark in brackets here.
    pub text: String,
    /// In base64, in the order of their marks.
    images: Vec<String>,
}

impl Reply {
    pub fn failure(text: String) -> Self {
        Self { is_error: true, text, images: Vec::new() }
    }
}

fn image(block: &Value) -> Option<String> {
    let resource = &block["resource"];
    let data = match block["type"].as_str()? {
        "image" => &block["data"],
        "resource" if resource["mimeType"].as_str()?.starts_with("image/") => &resource["blob"],
        _ => return None,
    };
    data.as_str().map(str::to_owned)
}

pub fn render(result: &CallToolResult, secrets: &Secrets) -> Reply {
    let mut fields = json!(result);
    secrets.hide_in(&mut fields);
    let piece = |block: &Value| {
        let part = block.get("resource").unwrap_or(block);
        let about = [&block["type"], &part["mimeType"], &part["uri"]].into_iter().filter_map(Value::as_str);
        part["text"]
            .as_str()
            .map_or_else(|| format!("[{}]", about.collect::<Vec<_>>().join(" ")), str::to_owned)
    };
    let blocks = fields["content"].as_array().into_iter().flatten();
    let mut pieces: Vec<_> = blocks.clone().map(piece).collect();
    if pieces.is_empty() {
        pieces.extend(fields.get("structuredContent").map(Value::to_string));
    }
    let text = text::plain(&pieces.join("\n"));
    Reply { is_error: result.is_error == Some(true), text, images: blocks.filter_map(image).collect() }
}
