//! What was done to the files under a folder in some span of time.

use std::collections::HashMap;

/// By paths from the root.
pub type Accesses = HashMap<String, Access>;

/// What was done to one file or folder.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Access {
    pub is_folder: bool,
    /// It was not there before.
    pub is_new: bool,
    /// It was made, perhaps in place of another, and not only written to.
    pub created: bool,
    /// It was made, changed, renamed or removed.
    pub written: bool,
    /// For a folder, this means listed.
    pub opened: bool,
    /// It was opened without the right to write.
    pub read: bool,
    /// It was read before anything was written to it.
    pub read_first: bool,
    /// The step in which it was last written, or if it never was, last opened.
    pub step: usize,
    /// A bit for each step in which it was opened. The last stands for all later steps.
    pub opened_in: u64,
    /// It was written while no other gate was running.
    pub written_alone: bool,
}

impl Access {
    /// For a file or a folder that was found by listing, and counts as made just now.
    pub(crate) fn made(is_folder: bool) -> Access {
        Access {
            is_folder,
            is_new: true,
            created: true,
            written: true,
            ..Access::default()
        }
    }

    /// Adds what was done later.
    pub(crate) fn then(&mut self, later: Access) {
        if later.written || !self.written {
            self.step = later.step;
        }

        self.is_folder = later.is_folder;
        self.read_first |= later.read_first && !self.written;
        self.created |= later.created;
        self.written |= later.written;
        self.opened |= later.opened;
        self.opened_in |= later.opened_in;
        self.read |= later.read;
        self.written_alone |= later.written_alone;
    }

    /// Whether the content that it had at the start may have been used.
    pub fn was_used(&self) -> bool {
        self.read_first || (self.opened && !self.written)
    }
}

pub(crate) fn add(accesses: &mut Accesses, name: &str, access: Access) {
    match accesses.get_mut(name) {
        Some(earlier) => earlier.then(access),
        None => {
            accesses.insert(name.to_owned(), access);
        }
    }
}

/// The path of `name` in `folder`, which is empty for the root.
pub fn join(folder: &str, name: &str) -> String {
    if folder.is_empty() {
        name.to_owned()
    } else {
        format!("{folder}/{name}")
    }
}

/// The root, whose name is empty, for a name without a slash.
pub fn parent(name: &str) -> &str {
    name.rsplit_once('/').map_or("", |(folder, _)| folder)
}

/// The folders around a name, outermost first and without the root, and then the name itself.
pub fn prefixes(name: &str) -> impl DoubleEndedIterator<Item = &str> {
    let folders = name.match_indices('/').map(|(end, _)| &name[..end]);
    folders.filter(|folder| !folder.is_empty()).chain([name])
}
