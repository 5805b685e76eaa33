//! What the extensions in a setup.py need: a compiler cache, a CUDA toolkit and PyTorch.

use gates_config::syntax::quote;
use tracing::debug;

use super::{PyProject, Wheel};
use crate::commands::init::builds;
use crate::commands::init::cmake::NINJA_ENTRY;
use crate::commands::init::cuda::Toolkit;
use crate::commands::init::literal::string;
use crate::commands::init::new_config::NewConfig;
use crate::commands::init::scan::Scan;
use crate::commands::init::windows_compiler::WindowsCompiler;

/// The audit's key for what `import torch` has loaded by the time that an extension is.
pub(super) const TORCHS_LIBRARIES: &str = r#"allow-missing = ["*torch*", "*c10*", "*cudart*", "*cublas*", "*cufft*", "*curand*", "*cusolver*", "*cusparse*", "*nvrtc*"]"#;

/// Without a list PyTorch asks the host's GPU, and fails where there is none.
const ARCHS: &str =
    r#"env.TORCH_CUDA_ARCH_LIST = "{{ env.TORCH_CUDA_ARCH_LIST | default('7.5;8.0;9.0+PTX') }}""#;

const VENV: &str = "build/gates/venv";

const WITH_A_GPU: &str = r#"import runpy, torch; torch.cuda.is_available = lambda: True; runpy.run_path("setup.py", run_name="__main__")"#;

pub(super) fn add_extensions(
    config: &mut NewConfig,
    wheel: &mut Wheel,
    scan: &Scan,
    project: &PyProject,
) {
    let setup_py = project.setup_py();
    if !setup_py.contains("Extension") {
        return;
    }

    config.uses_compiler_cache = true;
    wheel.build_keys.push(builds::WRAP_COMPILERS.to_owned());
    WindowsCompiler::Msvc.add_to(config);
    wheel.tools.push(WindowsCompiler::Msvc.tool());

    if setup_py.contains("CUDAExtension") || !scan.ending_in(&[".cu"]).is_empty() {
        debug!("asking for a CUDA toolkit, since an extension has CUDA code");
        let words = setup_py.split(|c: char| c.is_whitespace() || "'\",[]".contains(c));
        Toolkit::for_words(words).add_to(config, scan);
        wheel.tools.push("cuda");
    }
    if project.builds_torch_extension() {
        add_torch(config, wheel, scan, project);
    }
}

fn add_torch(config: &mut NewConfig, wheel: &mut Wheel, scan: &Scan, project: &PyProject) {
    wheel.extends_torch = true;
    config.tools.push(NINJA_ENTRY.to_owned());
    wheel.tools.push("ninja");
    wheel
        .build_keys
        .push(r#"env.MAX_JOBS = "{{ jobs }}""#.to_owned());

    if config.uses_cuda {
        // Many a setup.py leaves its kernels out on a host without a GPU, unless this is set.
        wheel.build_keys.push(r#"env.FORCE_CUDA = "1""#.to_owned());
        if !project.setup_py().contains("TORCH_CUDA_ARCH_LIST") {
            wheel.build_keys.push(ARCHS.to_owned());
        }
    }

    // An extension works only with the PyTorch that it was built with, so one name serves all gates.
    let mut requirements = project.build_requirements();
    requirements.retain(|requirement| !requirement.contains('{'));
    let torch = match requirements
        .iter()
        .position(|requirement| is_for_torch(requirement))
    {
        Some(index) => requirements.remove(index),
        None => "torch",
    };
    config.vars.push(format!(
        "torch = {} # Pin the one that your users have",
        string(torch)
    ));

    // The environment lasts, since the paths of PyTorch's headers are part of each compile.
    config.folders.push(VENV);
    let mut install =
        format!("uv pip install --python {VENV} {{{{ vars.torch }}}} build setuptools");
    for requirement in requirements
        .into_iter()
        .filter(|name| *name != "setuptools")
    {
        install += &format!(" {}", quote(requirement));
    }
    wheel.commands = vec![
        format!("uv venv --allow-existing {VENV}"),
        install,
        build_command(config, scan, project),
    ];
}

fn build_command(config: &NewConfig, scan: &Scan, project: &PyProject) -> String {
    let python = format!("uv run --no-project --python {{{{ root }}}}/{VENV} python");
    let source = scan.source_argument();

    let setup_py = project.setup_py();
    if config.uses_cuda
        && setup_py.contains("cuda.is_available")
        && !setup_py.contains("FORCE_CUDA")
    {
        debug!("telling setup.py that there is a GPU, since it would leave its kernels out");
        return format!(
            "cd {source}; {python} -c '{WITH_A_GPU}' bdist_wheel -d {{{{ root }}}}/{{{{ vars.wheels }}}}"
        );
    }

    format!(
        "{python} -I -m build --wheel --no-isolation --skip-dependency-check --outdir {{{{ vars.wheels }}}} {source}"
    )
}

fn is_for_torch(requirement: &str) -> bool {
    let mut words = requirement.split(|c: char| !c.is_alphanumeric() && !"-_.".contains(c));
    words.next() == Some("torch")
}
