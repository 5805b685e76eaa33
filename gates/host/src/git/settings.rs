//! The settings that a copy borrows from a repository. Those that may hold a password are passed in
//! the environment, and never written down.

use std::io;

use super::program::{Program, double_quoted, records};
use crate::login::Login;

/// The repository's own settings that decide what a checkout writes, or where it fetches from.
const BORROWED: &str = concat!(
    r"^(core\.(autocrlf|eol|symlinks|longpaths|attributesfile|excludesfile)",
    r"|(filter|lfs|url|credential|http)\..*|remote\..*\.url|submodule\..*\.url)$"
);

#[derive(Default)]
pub(super) struct Borrowed {
    /// In the syntax of git's config files.
    pub file: String,
    /// In the syntax of `GIT_CONFIG_PARAMETERS`, for the commands that xtask runs in the copy.
    pub parameters: Vec<String>,
}

impl Borrowed {
    pub fn from_repository(git: &Program) -> io::Result<Borrowed> {
        let mut borrowed = Borrowed::default();
        let args = [
            "config",
            "--local",
            "--includes",
            "-z",
            "--get-regexp",
            BORROWED,
        ];
        let Some(listed) = git.query(&args)? else {
            return Ok(borrowed);
        };

        for record in records(&listed) {
            // A key without a value means true.
            let setting = String::from_utf8_lossy(record);
            let (key, value) = setting.split_once('\n').unwrap_or((&setting, "true"));
            borrowed.add(key, value);
        }
        Ok(borrowed)
    }

    pub fn add(&mut self, key: &str, value: &str) {
        if key.starts_with("http.") || key.starts_with("credential.") || may_hold_login(key) {
            return self.pass(key, value);
        }
        if !may_hold_login(value) {
            return self.write(key, value);
        }
        let Some(login) = Login::find(value) else {
            return self.pass(key, value);
        };

        let without_login = value.replacen(login.site_with_login, &login.site, 1);
        if !key.ends_with(".url") || may_hold_login(&without_login) {
            return self.pass(key, value);
        }

        // Git writes the addresses of submodules into their own config files, and applies
        // `insteadOf` later.
        self.write(key, &without_login);
        self.pass(
            &format!("url.{}.insteadOf", login.site_with_login),
            &login.site,
        );
    }

    fn write(&mut self, key: &str, value: &str) {
        let Some((section, name)) = key.rsplit_once('.') else {
            return;
        };

        let section = match section.split_once('.') {
            Some((section, subsection)) => format!("{section} {}", double_quoted(subsection)),
            None => section.to_owned(),
        };
        self.file += &format!("[{section}]\n\t{name} = {}\n", double_quoted(value));
    }

    fn pass(&mut self, key: &str, value: &str) {
        // Every version of git reads the second form, but only the first can have a `=` in its key.
        let parameter = if key.contains('=') {
            format!("{}={}", single_quoted(key), single_quoted(value))
        } else {
            single_quoted(&format!("{key}={value}"))
        };
        self.parameters.push(parameter);
    }
}

fn single_quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// Whether some address in the text has a user or a query. SSH's `git@` is no secret.
fn may_hold_login(text: &str) -> bool {
    let text = text.replace("ssh://git@", "");
    text.split_once("://")
        .is_some_and(|(_, rest)| rest.contains(['@', '?']))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_login_is_passed_and_the_rest_is_written() {
        let mut borrowed = Borrowed::default();
        borrowed.add("remote.origin.url", "https://ci:it's@example.com/a.git");
        borrowed.add("remote.other.url", "ssh://git@example.com/a.git");
        borrowed.add("url.https://x=@example.com/.insteadof", "gh:");
        let written = "[remote \"origin\"]\n\turl = \"https://example.com/a.git\"\n\
            [remote \"other\"]\n\turl = \"ssh://git@example.com/a.git\"\n";
        assert_eq!(borrowed.file, written);

        let passed = [
            r"'url.https://ci:it'\''s@example.com/.insteadOf=https://example.com/'",
            "'url.https://x=@example.com/.insteadof'='gh:'",
        ];
        assert_eq!(borrowed.parameters, passed);

        borrowed.add(
            "filter.x.smudge",
            "fetch https://a.example/a https://u:secret@b.example/b",
        );
        borrowed.add("remote.query.url", "https://example.com/a.git?token=secret");
        borrowed.add("remote.slash.url", "https://u:sec/ret@example.com/a.git");
        assert_eq!(borrowed.file, written);
    }
}
