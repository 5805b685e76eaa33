//! The secrets of a run, each in every spelling that is masked.

use memchr::memmem::Finder;

use super::spellings::spellings;

/// One spelling of one secret.
#[derive(Clone, Debug)]
pub(super) struct Needle {
    /// The variable that holds the secret.
    pub name: String,
    /// The index of this spelling in the secret's `spellings`.
    pub spelling: usize,
    pub finder: Finder<'static>,
}

/// The values that must not show in output, in events or in stored files.
#[derive(Clone, Debug, Default)]
pub struct Secrets(pub(super) Vec<Needle>);

impl Secrets {
    /// Adds the value of the variable `name`, in all its spellings.
    pub fn add(&mut self, name: &str, value: &[u8]) {
        for (spelling, bytes) in spellings(value).into_iter().enumerate() {
            if bytes.trim_ascii().is_empty() || self.has_needle(&bytes) {
                continue;
            }

            self.0.push(Needle {
                name: name.to_owned(),
                spelling,
                finder: Finder::new(&bytes).into_owned(),
            });
        }
    }

    pub(crate) fn merge(&mut self, other: &Secrets) {
        for needle in &other.0 {
            if !self.has_needle(needle.finder.needle()) {
                self.0.push(needle.clone());
            }
        }
    }

    /// Whether there is nothing to mask.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Every byte string that is masked.
    pub fn needles(&self) -> impl Iterator<Item = &[u8]> {
        self.0.iter().map(|needle| needle.finder.needle())
    }

    fn has_needle(&self, bytes: &[u8]) -> bool {
        self.needles().any(|known| known == bytes)
    }
}
