//! Tells by its name and its value whether a variable holds something that must not get out.

use std::path::Path;

/// A shorter value turns up in innocent files.
const SHORTEST_VALUE: usize = 8;
/// So does a shorter run of letters, such as `postgres` or `development`.
const SHORTEST_WORD: usize = 12;
/// And a shorter number, version or address, or a key's id, which teams name after their project.
pub(super) const SHORTEST_ID: usize = 16;
/// A longer value is no name or path, so a variable such as `KEY_FILE` holds the key itself.
const LONGEST_NAME: usize = 255;
/// A login without a password is a token from this length on, and otherwise a user's name.
const SHORTEST_TOKEN_AS_USER: usize = 20;

/// A word of a credential's name ends with one of these, as in `GH_TOKEN` and `PGPASSWORD`.
const ENDINGS: [&str; 7] = [
    "TOKEN",
    "SECRET",
    "PASSWORD",
    "PASSWD",
    "PASSPHRASE",
    "APIKEY",
    "CREDENTIALS",
];
/// Or `KEY` follows one of these. A `KEY` alone is as often a cache's.
const KINDS_OF_KEY: [&str; 10] = [
    "API",
    "ACCESS",
    "PRIVATE",
    "SIGNING",
    "ENCRYPTION",
    "ACCOUNT",
    "STORAGE",
    "DEPLOY",
    "SSH",
    "LICENSE",
];
/// Or the name's last words are one of these.
const LAST_WORDS: [&str; 10] = [
    "PAT",
    "PASS",
    "SSHPASS",
    "MYSQL_PWD",
    "AUTH",
    "AUTH_CONFIG",
    "JWT",
    "WEBHOOK",
    "WEBHOOK_URL",
    "CONNECTION_STRING",
];
/// A name that ends with one of these says who, where or how, even if a team keeps it among its secrets.
const NAMES_AND_PLACES: [&str; 26] = [
    "USER",
    "USERNAME",
    "NAME",
    "EMAIL",
    "ORG",
    "OWNER",
    "REGION",
    "BUCKET",
    "HOST",
    "REGISTRY",
    "REPOSITORY",
    "ENDPOINT",
    "FILE",
    "PATH",
    "DIR",
    "FILES",
    "PATHS",
    "DIRS",
    "FOLDER",
    "ARN",
    "IMAGE",
    "VERSION",
    "TYPE",
    "MODE",
    "PROVIDER",
    "HELPER",
];
/// The half of a pair of keys that is sent in the clear.
const IDS: [&str; 2] = ["ID", "ACCESS_KEY"];

/// `name` is in upper case.
fn has_last_words(name: &str, choices: &[&str]) -> bool {
    let mut rests = choices.iter().filter_map(|words| name.strip_suffix(words));
    rests.any(|rest| rest.is_empty() || rest.ends_with('_'))
}

pub fn is_credentials_name(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    if has_last_words(&name, &LAST_WORDS) {
        return true;
    }

    // An address such as ACTIONS_ID_TOKEN_REQUEST_URL only says where a credential is to be had.
    if has_last_words(&name, &["URL", "URI"]) {
        return false;
    }

    let mut previous = "";
    for word in name.split('_') {
        let is_key = word == "KEY" && KINDS_OF_KEY.contains(&previous);
        if is_key || ENDINGS.iter().any(|ending| word.ends_with(ending)) {
            return true;
        }
        previous = word;
    }
    false
}

/// Whether a variable that no gate lists holds a credential.
pub(super) fn is_credential(name: &str, value: &str) -> bool {
    // A placeholder, or a language model's `<|endoftext|>`.
    let is_marker = value.starts_with('<') && value.ends_with('>');

    is_credentials_name(name) && !is_marker && is_distinctive(name, value.as_bytes())
}

/// Whether a file that holds this value must have got it from this variable.
pub(super) fn is_distinctive(name: &str, value: &[u8]) -> bool {
    let name = name.to_ascii_uppercase();
    let value = value.trim_ascii();
    let is_number = value
        .iter()
        .all(|&byte| byte.is_ascii_digit() || byte == b'.');
    let is_id = has_last_words(&name, &IDS) && !name.contains("SECRET");

    let shortest = if is_number || is_id {
        SHORTEST_ID
    } else if value.iter().all(u8::is_ascii_alphabetic) {
        SHORTEST_WORD
    } else {
        SHORTEST_VALUE
    };
    if value.len() > LONGEST_NAME || value.contains(&b'\n') {
        return value.len() >= shortest;
    }

    let text = String::from_utf8_lossy(value);
    value.len() >= shortest
        && !has_last_words(&name, &NAMES_AND_PLACES)
        && !is_unexpanded(&text)
        && !Path::new(&*text).exists()
}

/// CI services leave `$NAME`, `${NAME}`, `$(NAME)` or `%NAME%` in the place of a variable that they
/// do not have.
fn is_unexpanded(value: &str) -> bool {
    let name = value.trim_matches(['$', '{', '}', '(', ')', '%']);
    let is_name = name.chars().all(|c| c.is_ascii_uppercase() || c == '_');
    value.starts_with(['$', '%']) && is_name
}

/// The passwords of the addresses in a text. Journals name one by its place in this list.
pub(super) fn passwords_in(text: &str) -> Vec<&str> {
    let mut passwords = Vec::new();
    for rest in text.split("://").skip(1) {
        let end = rest.find(|c: char| c == '/' || c.is_whitespace());
        let Some((login, _)) = rest[..end.unwrap_or(rest.len())].rsplit_once('@') else {
            continue;
        };

        match login.split_once(':') {
            Some((token, "" | "x-oauth-basic")) => passwords.push(token),
            Some((_, password)) => passwords.push(password),
            None if login.len() >= SHORTEST_TOKEN_AS_USER => passwords.push(login),
            None => {}
        }
    }
    passwords
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_credential_is_known_by_its_name() {
        let credentials = "GH_TOKEN AWS_SECRET_ACCESS_KEY AWS_SESSION_TOKEN PGPASSWORD NGC_API_KEY \
            SYSTEM_ACCESSTOKEN POETRY_PYPI_TOKEN_PYPI npm_config__authToken AZURE_DEVOPS_EXT_PAT \
            SLACK_WEBHOOK_URL DOCKER_AUTH_CONFIG";
        for name in credentials.split_whitespace() {
            assert!(is_credential(name, "made-up-value"), "{name}");
        }

        let others = "PATH PWD CACHE_KEY TOKENIZERS_PARALLELISM MAX_TOKENS SSH_AUTH_SOCK \
            AWS_WEB_IDENTITY_TOKEN_FILE ACTIONS_ID_TOKEN_REQUEST_URL SECRET_NAME GIT_ASKPASS";
        for name in others.split_whitespace() {
            assert!(!is_credential(name, "made-up-value"), "{name}");
        }
    }

    #[test]
    fn a_short_or_common_value_is_no_credential() {
        let folder = std::env::temp_dir();
        let common = ["1", "x86_64", "minioadmin", "12.4.131.2", "<|endoftext|>"];
        for value in common.into_iter().chain(folder.to_str()) {
            assert!(!is_credential("A_TOKEN", value), "{value}");
        }
    }

    #[test]
    fn each_address_gives_its_password() {
        let text = "https://me:p@ss@a/x ssh://git@b https://c/d:e@f http://0123456789abcdefghij@g";
        assert_eq!(passwords_in(text), ["p@ss", "0123456789abcdefghij"]);
    }
}
