//! Builds kernels for a device, from the cache where it can.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context as _, Result, bail};
use opencl3::context::Context;
use opencl3::program::Program as ClProgram;

use super::queue::{self, Signatures};
use super::{Allocator, Device, Kernel, Vendor};
use crate::engine::Reporter;
use crate::util::cache::{Cache, Entry};
use crate::util::small_file;

/// Embeds the kernel file of this name, which lies beside the code that names it.
macro_rules! source_file {
    ($name:literal) => {
        $crate::opencl::SourceFile { name: $name, text: include_str!($name) }
    };
}
pub(crate) use source_file;

/// The parameter that every kernel has.
pub const GROUP_SIZE: &str = "GROUP_SIZE";
/// A parameter that caps a work-item's registers on NVIDIA, so that more of them fit. Others ignore it.
pub const MAX_REGISTERS: &str = "MAX_REGISTERS";
/// How many results a result buffer holds, after its leading count.
pub const MAX_RESULTS: usize = 255;
const MAX_SOURCE_BYTES: u64 = 16 << 20;
const PRELUDE: SourceFile = source_file!("prelude.cl");

/// A kernel file that is embedded in the binary, and that `--kernel-dir` can replace by name.
#[derive(Clone, Copy)]
pub struct SourceFile {
    pub name: &'static str,
    pub text: &'static str,
}

/// The user's choices for OpenCL devices.
#[derive(Clone, PartialEq)]
pub struct Options {
    pub cache: Cache,
    pub kernel_dir: Option<PathBuf>,
    pub group_size: Option<u32>,
    pub tune: Tune,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Tune {
    /// Use cached tuning if there is any, and otherwise the defaults.
    Never,
    /// Tune briefly, unless a result is cached.
    Once,
    /// Ignore the cache, and tune with longer trials and several passes.
    Thoroughly,
}

impl Options {
    pub fn new(cache: Cache) -> Self {
        Self { cache, kernel_dir: None, group_size: None, tune: Tune::Once }
    }
}

/// One way to compile a kernel: a vendor branch of the prelude, and a value for each parameter.
#[derive(Clone, Debug, PartialEq)]
pub struct Variant {
    pub vendor: Vendor,
    pub defines: Vec<(&'static str, u32)>,
}

impl Variant {
    /// A parameter's value, or 0 if it is undefined, as in the preprocessor.
    pub fn get(&self, param: &str) -> u32 {
        self.defines.iter().find(|(name, _)| *name == param).map_or(0, |&(_, value)| value)
    }

    pub fn with(&self, param: &'static str, value: u32) -> Self {
        let others = self.defines.iter().copied().filter(|&(name, _)| name != param);
        Self { vendor: self.vendor, defines: others.chain([(param, value)]).collect() }
    }

    /// The compiler's options. Parameters that `source` never names are left out, to avoid a rebuild.
    pub fn build_options(&self, source: &str) -> String {
        let vendor = match self.vendor {
            Vendor::Nvidia => match self.get(MAX_REGISTERS) {
                0 => " -D VENDOR_NVIDIA".into(),
                most => format!(" -D VENDOR_NVIDIA -cl-nv-maxrregcount={most}"),
            },
            Vendor::Amd => " -D VENDOR_AMD".into(),
            Vendor::Portable => String::new(),
        };
        let params = self.defines.iter().filter(|(name, _)| source.contains(name));
        let params = params.map(|(name, value)| format!(" -D {name}={value}"));
        format!(
            "-cl-std=CL1.2 -cl-kernel-arg-info -D MAX_RESULTS={MAX_RESULTS}{vendor}{}",
            String::from_iter(params)
        )
    }
}

impl fmt::Display for Variant {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} kernel", self.vendor)?;
        self.defines.iter().try_for_each(|(name, value)| {
            write!(f, ", {} {value}", name.to_lowercase().replace('_', " "))
        })
    }
}

/// An algorithm's source, and a context on the device that it is compiled for.
#[derive(Clone)]
pub struct Compiler {
    pub device: Device,
    pub(super) context: Arc<Context>,
    /// Each file's name and text, the prelude first.
    files: Vec<(&'static str, String)>,
    cache: Cache,
    reporter: Reporter,
}

pub struct Program {
    program: ClProgram,
    signatures: Signatures,
    group_size: usize,
}

impl Program {
    pub fn kernel(&self, name: &'static str) -> Result<Kernel> {
        Kernel::new(&self.program, name, &self.signatures, self.group_size)
    }
}

impl Compiler {
    pub fn new(
        device: &Device,
        files: &[SourceFile],
        options: &Options,
        reporter: &Reporter,
    ) -> Result<Self> {
        let mut texts = Vec::new();
        for file in [&PRELUDE].into_iter().chain(files) {
            let replacement = read_replacement(file.name, options, reporter)?;
            let text = replacement.as_deref().unwrap_or(file.text);
            texts.push((file.name, format!("#line 1 \"{}\"\n{text}\n", file.name)));
        }
        Ok(Self {
            device: device.clone(),
            context: Context::from_device(&device.handle)
                .context("could not open the device")?
                .into(),
            files: texts,
            cache: options.cache.clone(),
            reporter: reporter.clone(),
        })
    }

    pub fn source(&self) -> String {
        self.files.iter().map(|(_, text)| text.as_str()).collect()
    }

    /// The same compiler and context, less some files.
    pub fn without(&self, files: &[SourceFile]) -> Self {
        let mut rest = self.clone();
        rest.files.retain(|(name, _)| files.iter().all(|file| file.name != *name));
        rest
    }

    pub fn reporter(&self) -> &Reporter {
        &self.reporter
    }

    pub fn allocator(&self) -> Allocator {
        Allocator { context: self.context.clone(), largest_buffer: self.device.largest_buffer }
    }

    pub fn build(&self, variant: &Variant) -> Result<Program> {
        let source = self.source();
        let options = variant.build_options(&source);
        let inputs = [source.as_str(), &options, &self.device.model()];
        let entries = ["programs", "signatures"].map(|kind| self.cache.entry(kind, &inputs));
        let (program, signatures) = match self.load(&options, &entries) {
            Some(cached) => cached,
            None => {
                let compiled = self.compile(&source, &options)?;
                self.store(&compiled, &entries)?;
                compiled
            }
        };
        Ok(Program { program, signatures, group_size: variant.get(GROUP_SIZE) as usize })
    }

    /// Builds with `definitions` in front, for a kernel that depends on the job. It is soon out of date,
    /// so it stays out of the cache.
    pub fn build_for_job(&self, definitions: &str, variant: &Variant) -> Result<Program> {
        let source = format!("{definitions}{}", self.source());
        let (program, signatures) = self.compile(&source, &variant.build_options(&source))?;
        Ok(Program { program, signatures, group_size: variant.get(GROUP_SIZE) as usize })
    }

    fn load(
        &self,
        options: &str,
        [binary, signatures]: &[Entry; 2],
    ) -> Option<(ClProgram, Signatures)> {
        let signatures = serde_json::from_slice(&signatures.load()?).ok()?;
        let program =
            ClProgram::create_and_build_from_binary(&self.context, &[&binary.load()?], options);
        Some((program.ok()?, signatures))
    }

    fn compile(&self, source: &str, options: &str) -> Result<(ClProgram, Signatures)> {
        let id = self.device.handle.id();
        let mut program = ClProgram::create_from_source(&self.context, source)
            .context("could not load the kernel's source")?;
        if let Err(error) = program.build(&[id], options) {
            let log = program.get_build_log(id).unwrap_or_default();
            bail!("the kernel did not build ({error}); the compiler said:\n{}", log.trim());
        }
        let signatures = queue::signatures(&program).context("could not inspect the kernels")?;
        Ok((program, signatures))
    }

    fn store(
        &self,
        (program, signatures): &(ClProgram, Signatures),
        entries: &[Entry; 2],
    ) -> Result<()> {
        if let Some(binary) = program.get_binaries().unwrap_or_default().first() {
            self.remember(&entries[0], binary);
            // Ignore a failure: storing the binary will have failed too, and warned about it.
            let _ = entries[1].store(&serde_json::to_vec(signatures)?);
        }
        Ok(())
    }

    pub(super) fn remember(&self, entry: &Entry, content: &[u8]) {
        if let Err(error) = entry.store(content) {
            self.reporter.warn(format!(
                "could not write to the cache ({error}), so the next start will be slow too; \
                 set ORECART_CACHE_DIR to a folder that you can write to"
            ));
        }
    }
}

fn read_replacement(name: &str, options: &Options, reporter: &Reporter) -> Result<Option<String>> {
    let Some(path) = options.kernel_dir.as_ref().map(|folder| folder.join(name)) else {
        return Ok(None);
    };
    if !path.exists() {
        reporter.note(format!("there is no {}; using the built-in one", path.display()));
        return Ok(None);
    }
    reporter.note(format!("using {}", path.display()));
    let text = small_file::read(&path, MAX_SOURCE_BYTES);
    text.map(Some).with_context(|| format!("could not read {}", path.display()))
}
