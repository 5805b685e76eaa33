//! Values that differ by system.

use super::Spanned;
use super::de::Raw;
use super::{Problem, Span};
use crate::syntax;
use gates_host::Os;

pub(super) const SYSTEMS: [&str; 3] = ["linux", "windows", "default"];

/// One value for all systems, or `{ linux, windows, default }`.
#[derive(Clone, Debug)]
pub struct ByOs<T> {
    pub span: Span,
    linux: Option<T>,
    windows: Option<T>,
    default: Option<T>,
}

impl<T> ByOs<T> {
    pub(super) fn everywhere(span: Span, value: T) -> ByOs<T> {
        ByOs {
            span,
            linux: None,
            windows: None,
            default: Some(value),
        }
    }

    pub fn on(&self, os: Os) -> Option<&T> {
        let own = if os == Os::Linux {
            &self.linux
        } else {
            &self.windows
        };
        own.as_ref().or(self.default.as_ref())
    }

    /// As `on`, where a value is required.
    pub fn require(&self, os: Os) -> Result<&T, Problem> {
        self.on(os).ok_or_else(|| {
            let hint = format!(
                "add `{}` or `default`, or guard it with when = \"os != '{0}'\"",
                os.name()
            );
            Problem::new(
                &self.span,
                format!("this has no value for {}", os.name()),
                hint,
            )
        })
    }

    pub fn all(&self) -> impl Iterator<Item = &T> {
        [&self.linux, &self.windows, &self.default]
            .into_iter()
            .flatten()
    }

    pub(super) fn from_raw(
        raw: Spanned<Raw>,
        convert: impl Fn(Spanned<Raw>) -> Result<T, Problem>,
    ) -> Result<Self, Problem> {
        let mut value = ByOs {
            span: raw.span,
            linux: None,
            windows: None,
            default: None,
        };
        let Raw::Table(table) = raw.value else {
            value.default = Some(convert(raw)?);
            return Ok(value);
        };

        for (key, raw) in table.0 {
            match key.as_str() {
                "linux" => value.linux = Some(convert(raw)?),
                "windows" => value.windows = Some(convert(raw)?),
                "default" => value.default = Some(convert(raw)?),
                _ => return Err(unknown_system(&key)),
            }
        }
        Ok(value)
    }
}

pub(super) fn unknown_system(key: &Spanned<String>) -> Problem {
    Problem::new(
        &key.span,
        format!("unknown system `{}`", key.value),
        syntax::suggest(key, SYSTEMS),
    )
}
