//! The lines of the Markdown table.

use std::fmt;

pub(crate) const HEAD: &str =
    "| work | Outlast | beside | ratio | goal | result | method |\n|---|--:|---|--:|---|---|---|";

/// A measured value with its unit.
#[derive(Clone, Copy)]
pub(crate) enum Figure {
    Seconds(f64),
    JobsPerSecond(f64),
    BytesPerSecond(f64),
    Bytes(f64),
    Count(f64),
}

impl Figure {
    fn value(self) -> f64 {
        let (Self::Seconds(value)
        | Self::JobsPerSecond(value)
        | Self::BytesPerSecond(value)
        | Self::Bytes(value)
        | Self::Count(value)) = self;
        value
    }
}

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (scale, unit) = match *self {
            Self::Seconds(..1e-3) => (1e-6, " µs"),
            Self::Seconds(..1.0) => (1e-3, " ms"),
            Self::Seconds(_) => (1.0, " s"),
            Self::JobsPerSecond(_) => (1.0, " jobs/s"),
            Self::BytesPerSecond(_) => (1e6, " MB/s"),
            Self::Bytes(..1e6) => (1e3, " kB"),
            Self::Bytes(_) => (1e6, " MB"),
            Self::Count(_) => (1.0, ""),
        };
        write!(f, "{}{unit}", rounded(self.value() / scale))
    }
}

/// About three digits, and none after the point of a whole number.
fn rounded(value: f64) -> String {
    let decimals = match value {
        _ if value.fract() == 0.0 => 0,
        ..0.1 => 3,
        ..10.0 => 2,
        ..100.0 => 1,
        _ => 0,
    };
    format!("{value:.decimals$}")
}

#[must_use]
pub(crate) struct Line {
    work: String,
    ours: Figure,
    peer: Option<(String, Figure)>,
    /// The goal in words, and whether it is met.
    goal: Option<(String, bool)>,
    method: String,
}

impl Line {
    pub(crate) fn new(work: impl Into<String>, ours: Figure) -> Self {
        Self { work: work.into(), ours, peer: None, goal: None, method: String::new() }
    }

    pub(crate) fn beside(self, peer: impl Into<String>, figure: Figure) -> Self {
        Self { peer: Some((peer.into(), figure)), ..self }
    }

    pub(crate) fn ratio_at_most(self, most: f64) -> Self {
        let is_met = self.ratio().is_some_and(|ratio| ratio <= most);
        Self { goal: Some((format!("at most {most}x"), is_met)), ..self }
    }

    pub(crate) fn ratio_at_least(self, least: f64) -> Self {
        let is_met = self.ratio().is_some_and(|ratio| ratio >= least);
        Self { goal: Some((format!("at least {least}x"), is_met)), ..self }
    }

    pub(crate) fn at_most(self, most: Figure) -> Self {
        let is_met = self.ours.value() <= most.value();
        Self { goal: Some((format!("at most {most}"), is_met)), ..self }
    }

    pub(crate) fn method(self, method: impl Into<String>) -> Self {
        Self { method: method.into(), ..self }
    }

    fn ratio(&self) -> Option<f64> {
        self.peer.as_ref().map(|(_, theirs)| self.ours.value() / theirs.value())
    }
}

impl fmt::Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let peer = self.peer.as_ref().map(|(name, figure)| format!("{name}: {figure}"));
        let ratio = self.ratio().map(|ratio| rounded(ratio) + "x");
        let (goal, result) = match &self.goal {
            Some((goal, true)) => (goal.as_str(), "met"),
            Some((goal, false)) => (goal.as_str(), "**short**"),
            None => ("", ""),
        };
        let (ours, peer, ratio) =
            (self.ours.to_string(), peer.unwrap_or_default(), ratio.unwrap_or_default());
        let cells: [&str; _] = [&self.work, &ours, &peer, &ratio, goal, result, &self.method];
        write!(f, "| {} |", cells.map(|cell| cell.replace('|', "\\|")).join(" | "))
    }
}
