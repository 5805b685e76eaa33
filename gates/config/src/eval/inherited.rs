//! Which inherited variables count in a key, and how.
//!
//! Any program may read any variable, so all count but those listed here. A name that the lists
//! lack costs a run. A name that is listed wrongly can cost a wrong pass, so a prefix goes in only
//! if no build tool or test reads a variable that starts with it.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::sync::LazyLock;

use gates_host::Os;
use gates_host::env::Env;

/// In these lists, a `*` at the end stands for any ending.
const TERMINAL: &str = "
    TERM* COLORTERM COLORFGBG COLUMNS LINES TTY GPG_TTY LC_TERMINAL* WINDOW WINDOWID WINDOWPATH
    NO_COLOR FORCE_COLOR CLICOLOR* LS_COLORS LS_OPTIONS LSCOLORS GREP_COLOR* GCC_COLORS
    TMUX* STY ZELLIJ* BYOBU_* ALACRITTY_* GHOSTTY_* GNOME_* GUAKE_* ITERM_* KITTY_* KONSOLE_*
    TILIX_* VTE_* WARP_* WEZTERM_* XTERM* WT_* ConEmu* ANSICON* CMDER_*";

const SHELL: &str = "
    _ PWD OLDPWD SHLVL SHELL SHELL_SESSION_* PS1 PS2 PS3 PS4 PROMPT* RPROMPT HISTCONTROL HISTFILE*
    HISTIGNORE HISTSIZE HISTTIMEFORMAT SAVEHIST INPUTRC BASH_FUNC_* ZSH* ZDOTDIR FPATH fish_* __fish_*
    NU_* CMD_DURATION_MS LAST_EXIT_CODE STARSHIP_* POSH_* POWERLINE_* P9K_* _P9K_* ATUIN_* MCFLY_*
    FZF_* _ZO_* AUTOJUMP_* which_declare DIRENV_* __MISE_* MISE_SHELL FNM_MULTISHELL_PATH
    _OLD_* VIRTUAL_ENV_PROMPT VIRTUAL_ENV_DISABLE_PROMPT PYENV_SHELL PYENV_VIRTUALENV_INIT
    CONDA_SHLVL CONDA_PROMPT_MODIFIER CONDA_PREFIX_* CONDA_STACKED_* CONDA_BACKUP_* CONDA_EXE
    CONDA_PYTHON_EXE _CONDA_EXE _CONDA_ROOT _CE_* __CONDA_* PIXI_PROMPT _ModuleTable* __LMOD_*
    __MODULES_* __ETC_* __NIXOS_* __HM_* NIX_BUILD_TOP";

const EDITOR: &str = "
    EDITOR VISUAL PAGER MANPAGER MANPATH INFOPATH LESS* BROWSER VSCODE_* ELECTRON_* CHROME_DESKTOP
    APPLICATION_INSIGHTS_* BUNDLED_DEBUGPY_PATH DEBUGPY_* PYDEVD_* PYTHONSTARTUP PYTHON_BASIC_REPL
    REMOTE_CONTAINERS* CODESPACE* CURSOR_* ZED_* IDEA_* INTELLIJ_* JETBRAINS_* __INTELLIJ_*
    VIM VIMRUNTIME VIM_* MYVIMRC NVIM* INSIDE_EMACS EMACS* CLAUDECODE CLAUDE_CODE_*";

const LOGIN: &str = "
    USER USERNAME LOGNAME HOME HOSTNAME NAME MAIL MOTD_SHOWN SUDO_* SSH_* MOSH_* GPG_AGENT_INFO
    KRB5CCNAME TMP TEMP TMPDIR TEMPDIR XDG_* ORIGINAL_XDG_* DISPLAY WAYLAND_DISPLAY XAUTHORITY
    XMODIFIERS XCURSOR_* DBUS_* DESKTOP_* SESSION_MANAGER GDMSESSION GDK_BACKEND GIO_LAUNCHED_* GJS_*
    GTK_* GTK2_* KDE_* QT_ACCESSIBILITY QT_IM_MODULE* IM_CONFIG_* I3SOCK SWAYSOCK HYPRLAND_* PULSE_*
    INVOCATION_ID JOURNAL_STREAM MANAGERPID* SYSTEMD_* MEMORY_PRESSURE_* DEBUGINFOD_* WSL* container
    CONTAINER_NAME KUBERNETES_*";

/// How the network is reached, and with whose keys. The writer of a remote store has keys that its
/// readers lack.
const NETWORK: &str = "
    HTTP_PROXY HTTPS_PROXY FTP_PROXY ALL_PROXY NO_PROXY http_proxy https_proxy ftp_proxy all_proxy
    no_proxy SSL_CERT_FILE SSL_CERT_DIR AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY AWS_SESSION_*
    AWS_CREDENTIAL_EXPIRATION AWS_CONFIG_FILE AWS_SHARED_CREDENTIALS_FILE AWS_CONTAINER_* AWS_ROLE_*
    AWS_WEB_IDENTITY_TOKEN_FILE AWS_CA_BUNDLE";

/// `CI` itself is not among these, since builds and tests act on it.
const CI_JOB: &str = "
    GITHUB_* RUNNER_* ACTIONS_* ImageVersion CI_* GITLAB_* FF_* DOCKER_ENV_*
    JENKINS_* HUDSON_* BUILD_ID BUILD_NUMBER BUILD_TAG BUILD_URL BUILD_DISPLAY_NAME JOB_NAME
    JOB_BASE_NAME JOB_URL JOB_DISPLAY_URL RUN_DISPLAY_URL RUN_ARTIFACTS_DISPLAY_URL
    RUN_CHANGES_DISPLAY_URL RUN_TESTS_DISPLAY_URL EXECUTOR_NUMBER NODE_NAME NODE_LABELS STAGE_NAME
    WORKSPACE WORKSPACE_TMP BUILDKITE* CIRCLE_* TEAMCITY_* AGENT_* BUILD_BUILD* BUILD_SOURCE*
    BUILD_REQUESTED* SYSTEM_JOB* SYSTEM_TASK* SYSTEM_PLANID SYSTEM_TIMELINEID SLURM* PBS_* LSB_*
    PSExecutionPolicyPreference";

/// What tells a hook and `cargo xtask` from `xtask` in a shell. PATH counts by the programs that it
/// leads to, a param where it is read, and `SKIP` where there are hooks. Nix exports `name`, which
/// the hook's script assigns. hyperfine gives each run a variable of random length.
const RUNNER: &str = "
    PATH GATES_* GIT_* SKIP PRE_COMMIT* HUSKY* LEFTHOOK* CARGO CARGO_HOME CARGO_BIN_* CARGO_CRATE_NAME
    CARGO_PRIMARY_PACKAGE CARGO_TERM_* RUSTUP_HOME RUSTUP_TOOLCHAIN_SOURCE RUST_RECURSION_COUNT
    name HYPERFINE_*";

/// The session's, and what Git's shell sets for a hook. cmd keeps each drive's folder under a name
/// that starts with `=`.
const WINDOWS: &str = "
    =* !* ALLUSERSPROFILE APPDATA LOCALAPPDATA USERPROFILE USERDOMAIN* USERDNSDOMAIN HOMEDRIVE
    HOMEPATH HOMESHARE PUBLIC COMPUTERNAME CLIENTNAME SESSIONNAME LOGONSERVER ONEDRIVE* COMSPEC
    PATHEXT SYSTEMROOT SYSTEMDRIVE WINDIR PROGRAMDATA PROGRAMFILES* PROGRAMW6432 COMMONPROGRAM*
    PROCESSOR_* NUMBER_OF_PROCESSORS PSMODULE* PSEXECUTIONPOLICYPREFERENCE POWERSHELL_* EFC_*
    FPS_BROWSER_* CHROME_CRASHPAD_* __COMPAT_LAYER __PSLOCKDOWNPOLICY __VSCMD_* _MSPDBSRV_ENDPOINT_
    MSYS* MINGW_* ORIGINAL_* EXEPATH PLINK_PROTOCOL ACLOCAL_PATH CONFIG_SITE LANG LC_CTYPE";

const PASSWORD_WORDS: [&str; 4] = ["SECRET", "PASSWORD", "PASSWD", "PASSPHRASE"];

static LEFT_OUT: LazyLock<Names> = LazyLock::new(Names::left_out);

#[derive(Default)]
struct Names {
    whole: HashSet<String>,
    prefixes: Vec<String>,
}

impl Names {
    fn left_out() -> Names {
        let mut lists = vec![TERMINAL, SHELL, EDITOR, LOGIN, NETWORK, CI_JOB, RUNNER];
        if Os::HERE == Os::Windows {
            lists.push(WINDOWS);
        }

        let mut names = Names::default();
        for word in lists.into_iter().flat_map(str::split_ascii_whitespace) {
            match word.strip_suffix('*') {
                Some(prefix) => names.prefixes.push(name_in_key(prefix.as_ref())),
                None => {
                    names.whole.insert(name_in_key(word.as_ref()));
                }
            }
        }

        // With none that starts with another, only the last one before a name can be its prefix.
        names.prefixes.sort_unstable();
        names
            .prefixes
            .dedup_by(|longer, shorter| longer.starts_with(shorter.as_str()));
        names
    }

    fn has(&self, name: &str) -> bool {
        let after = self
            .prefixes
            .partition_point(|prefix| prefix.as_str() <= name);
        let nearest = self.prefixes[..after].last();

        self.whole.contains(name) || nearest.is_some_and(|prefix| name.starts_with(prefix))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Counts {
    Never,
    /// A credential changes often, and no key may hold one, not even hashed.
    IfSet,
    ByValue,
}

/// On Windows, Git's shell changes the case of some names.
pub(super) fn name_in_key(name: &OsStr) -> String {
    match Os::HERE {
        Os::Linux => name.to_string_lossy().into_owned(),
        Os::Windows => name.to_string_lossy().to_ascii_uppercase(),
    }
}

/// `name` is from [`name_in_key`].
pub(super) fn counts(name: &str, env: &Env) -> Counts {
    // rustup sets this for all that cargo starts.
    let is_from_rustup = name == "RUSTUP_TOOLCHAIN" && env.get("CARGO").is_some();
    // Some shells export the machine's name as this, and cross builds their target.
    let is_machines_name = name == "HOST"
        && env
            .get("HOSTNAME")
            .is_some_and(|own| env.get(name) == Some(own));
    if is_from_rustup || is_machines_name || LEFT_OUT.has(name) {
        return Counts::Never;
    }

    if is_credentials_name(name) || env.ci_secrets().any(|(secret, _)| secret == name) {
        Counts::IfSet
    } else {
        Counts::ByValue
    }
}

/// `MAX_TOKENS`, `TOKENIZER` and `KEY_BITS` are settings, whose values can change a verdict.
fn is_credentials_name(name: &str) -> bool {
    let name = name.to_ascii_uppercase();

    PASSWORD_WORDS.iter().any(|word| name.contains(word))
        || name.split('_').any(|word| word.ends_with("TOKEN"))
        || name.ends_with("KEY")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_variable_counts_unless_it_is_the_sessions() {
        let table = [
            (
                Counts::Never,
                "TERM TERM_PROGRAM _ TMUX_PANE GIT_EXEC_PATH GITHUB_TOKEN CI_JOB_ID PATH ZSH \
                 CONDA_PREFIX_2 GATES_LOG AWS_ACCESS_KEY_ID BASH_FUNC_module%%",
            ),
            (Counts::IfSet, "HF_TOKEN MY_API_KEY db_password"),
            (
                Counts::ByValue,
                "GTEST_FILTER CI _CL_ _GLIBCXX_USE_CXX11_ABI CONDA_PREFIX BUILD_TYPE TZ MAKEFLAGS \
                 CUDA_VISIBLE_DEVICES CARGO_BUILD_TARGET RUSTUP_TOOLCHAIN PYTHONPATH A \
                 HOST INPUT_DIR STATE_DIR",
            ),
        ];

        for (expected, names) in table {
            for name in names.split_whitespace() {
                let name = name_in_key(name.as_ref());
                assert_eq!(counts(&name, &Env::default()), expected, "{name}");
            }
        }
    }

    #[test]
    fn no_variable_of_a_build_is_left_out() {
        for name in gates_host::compilers::build_variables() {
            assert_eq!(counts(name, &Env::default()), Counts::ByValue, "{name}");
        }
    }
}
