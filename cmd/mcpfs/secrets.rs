//! Keeps what a server was given out of what it says back.

use percent_encoding::percent_decode_str;
use reqwest::Url;
use serde_json::Value;

use crate::spec::Address;

/// A name that ends in one of these holds a secret, however short that is.
const SURE_ENDINGS: [&str; 9] =
    ["PASSWORD", "PASSWD", "_PASS", "_PWD", "_PIN", "SECRET", "TOKEN", "API_KEY", "AUTHORIZATION"];

pub struct Secrets(text::Secrets);

impl Secrets {
    /// Every value, for diagnostics.
    pub fn all(address: &Address, tokens: &[String]) -> Self {
        Self::of(address, tokens, |_| true)
    }

    /// For answers, in which a setting such as a directory's path must survive.
    pub fn credentials(address: &Address, tokens: &[String]) -> Self {
        let marks = ["AUTH", "PASS", "COOKIE", "APIKEY", "_PAT", "_PWD", "_URI", "_DSN"];
        Self::of(address, tokens, |name| {
            settings::is_secret(name)
                || marks.iter().any(|mark| name.contains(mark) && !name.contains("PATH"))
        })
    }

    fn of(address: &Address, tokens: &[String], counts: impl Fn(&str) -> bool) -> Self {
        let is_long = |value: &&str| value.len() >= text::Secrets::SHORT;
        let mut values = Vec::from_iter(tokens.iter().map(String::as_str));
        let (pairs, mut urls) = match address {
            Address::Program(program) => (&program.env, Vec::new()),
            Address::Web { url, headers, .. } => {
                values.extend([url.as_str()].into_iter().chain(url.query().filter(is_long)));
                (headers, vec![url.clone()])
            }
        };
        for (name, value) in pairs {
            let name = name.to_uppercase().replace('-', "_");
            let is_sure = SURE_ENDINGS.iter().any(|ending| format!("_{name}").ends_with(ending));
            // The token of `Bearer TOKEN` may come back alone, as may one line of a key.
            let whole = [value.trim(), text::first_word(value).1].into_iter();
            if is_sure || counts(&name) {
                values
                    .extend(whole.filter(|value| is_long(value) || is_sure && text::switch(value).is_none()));
                values.extend(value.lines().filter(is_long));
            }
            urls.extend(Url::parse(value));
        }
        let passwords = urls.iter().filter_map(Url::password);
        let passwords =
            Vec::from_iter(passwords.map(|password| percent_decode_str(password).decode_utf8_lossy()));
        Self(text::Secrets::new(values.into_iter().chain(passwords.iter().map(|password| &**password))))
    }

    pub fn hide(&self, text: &str) -> String {
        self.0.hide(text, "[hidden]")
    }

    pub fn hide_in(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.hide(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.hide_in(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.hide_in(field)),
            _ => {}
        }
    }
}
