//! Takes secrets out of text that is stored, in a way that can be undone.
//!
//! A secret becomes `NAME:SPELLING` between two NULs: its variable, and the index of the spelling
//! that was found. For the password of an address in that variable, `NAME` is followed by `/` and
//! the password's index. Journals hold this form, so it is a stored format.

use std::cmp::Reverse;

use gates_host::env::Env;

use super::credentials::passwords_in;
use super::secrets::{Needle, Secrets, variable_of};
use super::spellings::spellings;

/// Concealed text refers to a secret whose value the environment does not give.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("the secret {name} is not set")]
pub struct MissingSecret {
    /// The secret's variable.
    pub name: String,
}

impl Secrets {
    /// Replaces each secret by a reference to its variable.
    pub fn conceal(&self, text: &str) -> String {
        let mut concealed = String::new();
        let mut rest = text;

        while let Some((at, needle)) = self.first_in(rest) {
            concealed += &rest[..at];
            concealed += &format!("\0{}:{}\0", needle.name, needle.spelling);
            rest = &rest[at + needle.finder.needle().len()..];
        }
        concealed + rest
    }

    /// The first secret in the text, and where it starts. Of several there, the longest counts.
    fn first_in(&self, text: &str) -> Option<(usize, &Needle)> {
        let found = self.needles.iter().filter_map(|needle| {
            let secret = str::from_utf8(needle.finder.needle()).ok()?;
            Some((text.find(secret)?, needle))
        });
        found.min_by_key(|(at, needle)| (*at, Reverse(needle.finder.needle().len())))
    }

    /// Undoes `conceal` with the values in `env`.
    pub fn try_reveal(text: &str, env: &Env) -> Result<String, MissingSecret> {
        let mut revealed = String::new();
        for (index, piece) in text.split('\0').enumerate() {
            let is_reference = index % 2 == 1;
            if !is_reference {
                revealed += piece;
                continue;
            }

            let Some((name, spelling)) = piece.split_once(':') else {
                revealed += piece;
                continue;
            };
            let Some(bytes) = spelled(env, name, spelling) else {
                let name = variable_of(name).to_owned();
                return Err(MissingSecret { name });
            };
            revealed += &String::from_utf8_lossy(&bytes);
        }
        Ok(revealed)
    }
}

/// The value of a variable, in the spelling whose index is written in a reference.
fn spelled(env: &Env, name: &str, index: &str) -> Option<Vec<u8>> {
    let mut value = env.text(variable_of(name))?;
    if let Some((_, password)) = name.split_once('/') {
        value = passwords_in(value).get(password.parse::<usize>().ok()?)?;
    }

    let index = index.parse().ok()?;
    spellings(value.as_bytes()).into_iter().nth(index)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_password_of_an_address_is_revealed_from_its_variable() {
        let mut env = Env::default();
        env.set("INDEX", "https://a:x@one https://b:made-up-value@two");
        let mut secrets = Secrets::default();
        secrets.add_recognised(&env);

        let concealed = secrets.conceal("login made-up-value");

        assert_eq!(concealed, "login \0INDEX/1:0\0");
        let revealed = Secrets::try_reveal(&concealed, &env);
        assert_eq!(revealed.unwrap(), "login made-up-value");
    }
}
