//! Who a container's commands run as, and under which name.

use gates_config::ContainerKeys;
use tracing::debug;

use super::{Container, Flag, GateContainer};
use crate::step::{Context, Failure};

/// For a user whom the image does not know. It is the same on every host, as the image is.
const NAME: &str = "xtask";

/// Prints a home, and then the user's name, or else `USER:GROUP` as numbers. Only the calling user
/// can write to the home in `tmp`, so another gets one inside the container.
const WHO_AM_I: &str = r#"[ -w "$HOME" ] && echo "$HOME" || mktemp -d 2>/dev/null || echo "$HOME"
name=$(id -un 2>/dev/null) && echo "$name" || echo "$(id -u):$(id -g)""#;

/// Gives the name `$0` to the user `$1` and the group `$2`, whose home is `$3`. A file that is
/// mounted or linked may be the host's own, and is never written.
const ADD_ACCOUNT: &str = r#"set -e
while read -r _ _ _ _ target _; do
  case $target in /etc | /etc/passwd | /etc/group) exit 1 ;; esac
done </proc/self/mountinfo
for file in /etc /etc/passwd /etc/group; do [ ! -L $file ] || exit 1; done
append() { [ -z "$(tail -c 1 "$1")" ] || echo >>"$1"; echo "$2" >>"$1"; }
append /etc/passwd "$0:*:$1:$2::$3:/bin/sh"
grep -q "^[^:]*:[^:]*:$2:" /etc/group || append /etc/group "$0:*:$2:""#;

/// The flag with which what the container writes belongs to the calling user.
pub(super) fn flag(
    container: &Container,
    context: &Context,
    keys: &ContainerKeys,
    is_podman: bool,
) -> Result<Flag, Failure> {
    if let Some(user) = context.scope.optional_text(keys.user.as_ref())? {
        return Ok(("--user", user));
    }

    if !container.is_rootless(context, is_podman)? {
        return Ok(("--user", gates_host::user_and_group()));
    }

    // Rootless Docker maps the calling user to 0, and any other to a user who cannot write to the
    // checkout.
    if is_podman {
        Ok(("--userns", "keep-id".to_owned()))
    } else {
        Ok(("--user", "0:0".to_owned()))
    }
}

impl GateContainer {
    /// Gives the user a home, and a name, without which ssh, `whoami` and Python's `getpass` fail.
    pub(super) fn name_user(&mut self, context: &Context) -> Result<(), Failure> {
        let answer = self.container.query_sh(context, WHO_AM_I, &[])?;

        let mut name = answer.as_str();
        let mut home = "";
        if let Some(lines) = answer.rsplit_once('\n') {
            (home, name) = lines;
            self.variables.insert("HOME".to_owned(), home.to_owned());
        }

        if let Some((user, group)) = name.split_once(':') {
            self.add_account(context, user, group, home);
            name = NAME;
        }

        for variable in ["USER", "LOGNAME"] {
            if !self.variables.contains_key(variable) {
                self.variables.insert(variable.to_owned(), name.to_owned());
            }
        }
        Ok(())
    }

    /// Where this fails, as in a read-only container, the variables alone give the name.
    fn add_account(&self, context: &Context, user: &str, group: &str, home: &str) {
        let container = self.container.name();
        if user.parse::<u32>().is_err() || group.parse::<u32>().is_err() {
            debug!("the user of {container} gets no account, since `id` gives no numbers");
            return;
        }

        let as_root = ["exec", "--user", "0", container];
        let script = ["sh", "-c", ADD_ACCOUNT, NAME, user, group, home];
        let arguments = as_root.into_iter().chain(script);
        if let Err(failure) = self.container.query(context, arguments) {
            debug!("the user of {container} gets no account: {failure}");
        }
    }
}
