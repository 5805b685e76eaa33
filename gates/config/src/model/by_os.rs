//! Values that differ by system.

use gates_host::Os;

use super::de::Raw;
use super::{Problem, Span, Spanned};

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

    /// The value for a system: its own, or else the default.
    pub fn on(&self, os: Os) -> Option<&T> {
        let own = match os {
            Os::Linux => &self.linux,
            Os::Windows => &self.windows,
        };
        own.as_ref().or(self.default.as_ref())
    }

    /// Whether Linux and Windows each get a value, and not both from `default`.
    pub fn has_one_for_each(&self) -> bool {
        self.all().count() > 1
    }

    /// As `on`, where a value is required.
    pub fn require(&self, os: Os) -> Result<&T, Problem> {
        self.on(os).ok_or_else(|| {
            let os = os.name();
            let hint = format!("add `{os}` or `default`, or guard it with when = \"os != '{os}'\"");
            Problem::new(&self.span, format!("this has no value for {os}"), hint)
        })
    }

    /// Every value that is given, for any system.
    pub fn all(&self) -> impl Iterator<Item = &T> {
        [&self.linux, &self.windows, &self.default]
            .into_iter()
            .flatten()
    }

    pub(super) fn from_raw(
        raw: Spanned<Raw>,
        convert: impl Fn(Spanned<Raw>) -> Result<T, Problem>,
    ) -> Result<Self, Problem> {
        let span = raw.span;
        let Raw::Table(table) = raw.value else {
            return Ok(ByOs::everywhere(span, convert(raw)?));
        };

        let mut value = ByOs {
            span,
            linux: None,
            windows: None,
            default: None,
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
    Problem::unknown(&key.span, "system", key, SYSTEMS)
}
