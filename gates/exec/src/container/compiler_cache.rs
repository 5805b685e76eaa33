//! Letting a gate's container use the host's compiler cache.

use gates_host::compilers::{HOST_COMPILERS, NVCC};
use gates_host::files;
use tracing::debug;

use super::{GateContainer, SharedCache};
use crate::step::{Context, Failure};

/// The same in every run, since CMake remembers where its compilers are.
const WRAPPERS_INSIDE: &str = "/tmp/xtask-compilers";

impl GateContainer {
    /// Passes the host's launcher and its variables on, if the image has a ccache of its own.
    pub(crate) fn use_compiler_cache(&mut self, context: &Context, cache: SharedCache) {
        let launcher = files::slashed(cache.launcher);
        let script = r#""$0" --version >/dev/null && echo "${0%/*}:$PATH""#;

        match self.container.query_sh(context, script, &[&launcher]) {
            Ok(path) => {
                self.variables.insert("PATH".to_owned(), path);
            }
            Err(failure) => {
                debug!(
                    "{} cannot run ccache in its image: {failure}",
                    context.label
                );
                return;
            }
        }

        let set = cache
            .variables
            .iter()
            .filter(|(_, value)| !value.is_empty());
        self.variables.extend(set.cloned());
        self.launcher = Some(launcher);
    }

    /// Puts links to the launcher before the image's compilers on PATH.
    pub(crate) fn wrap_compilers(&mut self, context: &Context) -> Result<(), Failure> {
        let Some(launcher) = &self.launcher else {
            context.say(
                "the compilers are not wrapped: in a container that needs \
                 `compiler = \"ccache\"`, and ccache in the image",
            );
            return Ok(());
        };

        let compilers = HOST_COMPILERS.join(" ");
        let caches_cuda = self.variables.contains_key("CMAKE_CUDA_COMPILER_LAUNCHER");
        let nvcc = if caches_cuda { NVCC } else { "" };
        let script = format!(
            "mkdir -p $0 && for name in {compilers} {nvcc}; do ! command -v $name >&2 || \
             ln -sf \"$1\" $0/$name; done && echo \"$0:${{1%/*}}:$PATH\""
        );

        let arguments = [WRAPPERS_INSIDE, launcher];
        let path = self.container.query_sh(context, &script, &arguments)?;
        self.variables.insert("PATH".to_owned(), path);
        Ok(())
    }
}
