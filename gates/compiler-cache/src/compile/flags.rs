//! Flags under which a compile reads or writes more than a cache can know of.

use std::path::Path;

use super::Bypass;
use super::arguments::{Arguments, Dialect, is_any, starts_with_any};

const MODULES: &str = "-fmodule-file -fmodule-output -fmodule-header -fprebuilt-module-path \
                       -fmodule-map -fimplicit-module-maps --precompile c++-module";
const MODULE_SOURCES: [&str; 5] = [".cppm", ".ccm", ".cxxm", ".c++m", ".ixx"];
const PLUGINS: &str = "-fplugin -fpass-plugin -add-plugin";
const PROFILES: &str = "-fprofile-use -fprofile-instr-use -fauto-profile -fbranch-probabilities";
const SIDE_OUTPUTS: &str = "-save-temps --save-temps -keep --keep -fdump- -fstack-usage \
                            -fcallgraph-info -fopt-info -fsave-optimization-record \
                            -foptimization-record-file -ftime-trace -aux-info -MJ -Wa,-a \
                            -fdiagnostics-add-output -fdiagnostics-set-output \
                            -fdiagnostics-format=sarif-file -fdiagnostics-format=json-file";

const MSVC_MODULES: &str = "reference interface internalPartition ifc headerUnit exportHeader";
const MSVC_SIDE_OUTPUTS: &str = "FA Fa FR Fr doc analyze";

pub(super) fn check(compiler: &Path, arguments: &Arguments) -> Result<(), Bypass> {
    if makes_clang_header(compiler, arguments) || uses_timed_header(arguments) {
        return Err(Bypass::PrecompiledHeader);
    }

    let reasons = arguments
        .words
        .iter()
        .filter_map(|word| of_word(word, arguments.dialect));
    match reasons.chain(arguments.parts().filter_map(of_part)).min() {
        Some(reason) => Err(reason),
        None => Ok(()),
    }
}

/// For the flags that count only as a whole word.
fn of_word(word: &str, dialect: Dialect) -> Option<Bypass> {
    if word == "-" {
        return Some(Bypass::Unreadable);
    }

    // On Linux a source's path starts with a slash too.
    let flag = word.strip_prefix(['/', '-'])?;
    if dialect != Dialect::Msvc || Path::new(word).is_file() {
        None
    } else if starts_with_any(flag, "Yc Yu") {
        Some(Bypass::PrecompiledHeader)
    } else if starts_with_any(flag, MSVC_MODULES) {
        Some(Bypass::Modules)
    } else {
        starts_with_any(flag, MSVC_SIDE_OUTPUTS).then_some(Bypass::SideOutput)
    }
}

/// For the flags that count also when they are handed on to another tool.
fn of_part(part: &str) -> Option<Bypass> {
    if part == "-fmodules-ts" || part.starts_with("-fmodule-mapper") {
        Some(Bypass::ModuleScanning)
    } else if is_any(part, "-fmodules -fcxx-modules")
        || starts_with_any(part, MODULES)
        || MODULE_SOURCES.iter().any(|ending| part.ends_with(ending))
    {
        Some(Bypass::Modules)
    } else if part == "-load" || starts_with_any(part, PLUGINS) {
        Some(Bypass::Plugin)
    } else if starts_with_any(part, PROFILES) {
        // Given a folder or nothing, the compiler picks the file.
        let file = part.split_once('=').map(|(_, name)| Path::new(name));
        (!file.is_some_and(Path::is_file)).then_some(Bypass::Profile)
    } else {
        starts_with_any(part, SIDE_OUTPUTS).then_some(Bypass::SideOutput)
    }
}

/// clang's precompiled header holds the times of its sources, so its users would never hit.
fn uses_timed_header(arguments: &Arguments) -> bool {
    arguments.parts().any(|part| part == "-include-pch")
        && !arguments.parts().any(|part| part == "-fno-pch-timestamp")
}

/// clang refuses a precompiled header that was made from sources with other times.
fn makes_clang_header(compiler: &Path, arguments: &Arguments) -> bool {
    let is_clang = compiler
        .file_name()
        .is_some_and(|name| name.to_string_lossy().contains("clang"));

    arguments.parts().any(|part| part == "-emit-pch")
        || arguments
            .outputs
            .iter()
            .any(|name| name.ends_with(".pch") || (is_clang && name.ends_with(".gch")))
}

#[cfg(test)]
mod tests {
    use super::super::arguments::of_line;
    use super::*;

    #[test]
    fn each_flag_has_its_reason() {
        for (line, expected) in [
            ("gcc -O2 -DX=-fplugin -fprofile-generate", None),
            ("gcc -x c-header -o a.h.gch", None),
            (
                "g++ -fmodules-ts -fmodule-mapper=a",
                Some(Bypass::ModuleScanning),
            ),
            ("clang++ -fmodule-file=a=a.pcm", Some(Bypass::Modules)),
            ("cl /reference a=a.ifc", Some(Bypass::Modules)),
            ("cl /Yupch.h", Some(Bypass::PrecompiledHeader)),
            ("clang -o a.h.gch", Some(Bypass::PrecompiledHeader)),
            ("clang -include-pch a.pch", Some(Bypass::PrecompiledHeader)),
            ("clang -include-pch a.pch -Xclang -fno-pch-timestamp", None),
            ("gcc -fprofile-use=.", Some(Bypass::Profile)),
            ("clang -fprofile-use=Cargo.toml", None),
            ("nvcc -Xcompiler=-O2,-fprofile-use", Some(Bypass::Profile)),
            ("nvcc -Xcompiler=-O2,-fplugin=a.so", Some(Bypass::Plugin)),
            ("nvcc --keep", Some(Bypass::SideOutput)),
            ("gcc -Wa,-adhln=a.lst", Some(Bypass::SideOutput)),
            ("gcc -x c -", Some(Bypass::Unreadable)),
        ] {
            let (compiler, arguments) = of_line(line);
            assert_eq!(check(&compiler, &arguments).err(), expected, "{line}");
        }
    }
}
