//! How much of the machine a command may take: a profile's `limit` rules.

use std::fmt;

use serde::{Deserialize, Serialize};

const UNITS: [(&str, u32); 4] = [("T", 40), ("G", 30), ("M", 20), ("K", 10)];

/// The defaults hold in every profile that does not say otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Limits {
    /// Each thread counts, as it does for the kernel.
    pub processes: Option<u64>,
    /// A percentage is of the machine's memory.
    pub memory: Option<Size>,
    /// For the owner's temporary directories together. A percentage is of the room that they would have if
    /// they were empty.
    pub tmp: Option<Size>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Size {
    Bytes(u64),
    Percent(u8),
}

impl Default for Limits {
    fn default() -> Self {
        Self { processes: Some(4096), memory: Some(Size::Percent(75)), tmp: Some(Size::Percent(75)) }
    }
}

impl Limits {
    /// Takes what follows `limit` in a profile.
    pub(crate) fn set(&mut self, rule: &str) -> Result<(), String> {
        let (name, value) = text::first_word(rule);
        let value = text::unquote(value);
        let given = Some(value).filter(|it| !it.eq_ignore_ascii_case("none"));
        let count = |text: &str| {
            let count = text.parse().ok().filter(|&count| count > 0);
            count.ok_or_else(|| format!("expected a number above 0, or none, not {text:?}"))
        };
        let size = |text: &str| {
            Size::parse(text)
                .ok_or_else(|| format!("expected a size such as 500M, 8G or 50%, or none, not {text:?}"))
        };
        match name.to_lowercase().as_str() {
            "processes" => self.processes = given.map(count).transpose()?,
            "memory" => self.memory = given.map(size).transpose()?,
            "tmp" => self.tmp = given.map(size).transpose()?,
            _ => return Err(format!("cannot limit {name:?}: use processes, memory or tmp")),
        }
        Ok(())
    }
}

/// As the lines of a profile.
impl fmt::Display for Limits {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let values = [
            ("processes", self.processes.map(|it| it.to_string())),
            ("memory", self.memory.map(|it| it.to_string())),
            ("tmp", self.tmp.map(|it| it.to_string())),
        ];
        values.iter().try_for_each(|(name, value)| {
            writeln!(out, "limit {name} {}", value.as_deref().unwrap_or("none"))
        })
    }
}

impl Size {
    /// In bytes, where a percentage is of `whole`.
    pub fn of(self, whole: u64) -> u64 {
        match self {
            Self::Bytes(bytes) => bytes,
            Self::Percent(percent) => whole / 100 * u64::from(percent),
        }
    }

    /// A bare number is refused, since whoever writes `8` does not mean bytes.
    fn parse(text: &str) -> Option<Self> {
        if let Some(number) = text.strip_suffix('%') {
            return number.trim().parse().ok().filter(|it| (1..=100).contains(it)).map(Self::Percent);
        }
        let text = text.to_uppercase();
        let text = text.strip_suffix("IB").or(text.strip_suffix('B')).unwrap_or(&text);
        let (number, shift) =
            UNITS.into_iter().find_map(|(unit, shift)| Some((text.strip_suffix(unit)?, shift)))?;
        let bytes = number.trim().parse::<f64>().ok()? * (1u64 << shift) as f64;
        (bytes.is_finite() && bytes >= 1024.0).then_some(Self::Bytes(bytes as u64))
    }
}

impl fmt::Display for Size {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::Percent(percent) => write!(out, "{percent}%"),
            Self::Bytes(bytes) => {
                let (unit, shift) = UNITS.into_iter().find(|it| bytes >> it.1 > 0).unwrap_or(UNITS[3]);
                let tenths = (bytes as f64 / (1u64 << shift) as f64 * 10.0).round();
                write!(out, "{}{unit}", tenths / 10.0)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(rule: &str, expected: &str) {
        let mut limits = Limits::default();
        let shown = limits.set(rule).map_or_else(|fault| fault, |()| limits.to_string());
        assert!(shown.contains(expected), "{rule}: {shown}");
    }

    #[test]
    fn limits_read_as_people_type_them() {
        check("processes 50", "limit processes 50\nlimit memory 75%\nlimit tmp 75%\n");
        check("Memory 1.5 GiB", "limit memory 1.5G\n");
        check("memory '2048mb'", "limit memory 2G\n");
        check("tmp 10 %", "limit tmp 10%\n");
        check("tmp NONE", "limit tmp none\n");
    }

    #[test]
    fn a_limit_that_cannot_be_meant_is_refused() {
        for size in ["", "8", "0G", "-1G", "infG", "nanM", "0%", "101%", "G", "é"] {
            check(&format!("memory {size}"), "expected a size");
        }
        check("processes 0", "expected a number");
        check("cpu 1", "use processes, memory or tmp");
    }
}
