//! What a run started on.

use gates_host::git::Repo;

use super::content::Content;
use super::look::Look;

pub struct Checked<'a> {
    /// The user's repository, or a snapshot's.
    pub repo: &'a Repo,
    pub content: Content,
    /// `None` for a snapshot of a commit, which nobody else writes to.
    pub look: Option<Look>,
}
