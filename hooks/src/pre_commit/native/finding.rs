//! What a check finds in one file.

/// A `Finding` that lacks the file's name, which checks of content do not know.
#[derive(Debug)]
pub(crate) struct FileFinding {
    /// `None` if the finding concerns the whole file.
    pub line: Option<usize>,
    pub message: String,
}

impl FileFinding {
    pub(crate) fn at(line: usize, message: impl Into<String>) -> FileFinding {
        FileFinding {
            line: Some(line),
            message: message.into(),
        }
    }

    pub(crate) fn in_file(message: impl Into<String>) -> FileFinding {
        FileFinding {
            line: None,
            message: message.into(),
        }
    }
}
