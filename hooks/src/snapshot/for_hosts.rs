//! A checkout's files as another host gets them, with a git folder for each repository.

use std::io;
use std::path::Path;

use gates_host::RelPath;
use gates_host::git::{self, Repo};
use gates_host::store::key_of;
use gates_link::{Content, FileKind};

use super::line_ends;
use super::selection::{Extent, Item, Selection, WorkingTree};

const EXECUTABLE: u32 = 0o100755;

impl WorkingTree<'_> {
    /// Ignored files stay here whatever the `extent`: they may be huge, or hold keys. The caller
    /// holds the checkout.
    pub fn content(&self, extent: Extent) -> io::Result<Content> {
        self.content_of(self.repo, self.top(), &self.select(extent)?)
    }

    fn content_of(
        &self,
        repo: Option<&Repo>,
        top: &Path,
        selection: &Selection,
    ) -> io::Result<Content> {
        let cancel = &self.owner.cancel;
        let state = self
            .home
            .checkout(self.root)
            .join("for-hosts")
            .join(key_of(top));

        let is_listed = |item: &Item| matches!(item, Item::Copy | Item::EmptyFolder);
        let items = selection.items.iter().filter(|(_, item)| is_listed(item));
        let hashes = state.join("hashes");
        let mut content = Content::of(top, items.map(|(path, _)| path), Some(&hashes), cancel)?;

        for (path, item) in &selection.items {
            if let Item::Submodule(repo, selection) = item {
                let inner = self.content_of(Some(repo), &repo.top, selection)?;
                content.insert_below(path, inner);
            }
        }

        let Some(repo) = repo else {
            return Ok(content);
        };

        let with_lf = state.join("with-lf");
        let converted = line_ends::copy_with_lf(repo, &with_lf)?;
        let mut kinds = Vec::new();
        if !converted.is_empty() {
            for file in converted.iter().filter_map(|path| content.get(path)) {
                kinds.push((file.path.clone(), file.kind));
            }

            let paths = kinds.iter().map(|(path, _)| path);
            let copies = Content::of(&with_lf, paths, Some(&state.join("lf-hashes")), cancel)?;
            content.insert_below(&RelPath::default(), copies);
        }

        let has_modes = repo.trusts_modes();
        let has_links = repo.has_links();
        for entry in &selection.tracked {
            match entry.mode {
                EXECUTABLE if !has_modes => kinds.push((entry.path.clone(), FileKind::Executable)),
                git::LINK if !has_links => kinds.push((entry.path.clone(), FileKind::Link)),
                _ => {}
            }
        }
        content.set_kinds(kinds.iter().map(|(path, kind)| (path, *kind)));

        let portable = state.join("repository");
        repo.update_portable(&portable.join(".git"))?;

        let of_git = Content::of_folder(&portable, Some(&state.join("git-hashes")), cancel)?;
        content.insert_below(&RelPath::default(), of_git);
        Ok(content)
    }
}
