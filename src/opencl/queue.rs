//! Typed buffers, kernels and queues. Every OpenCL status becomes an error that names its step.

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::ptr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bytemuck::Pod;
use opencl3::command_queue::CommandQueue;
use opencl3::error_codes::ClError;
use opencl3::event::{CL_COMPLETE, Event};
use opencl3::kernel::{CL_KERNEL_ARG_ADDRESS_PRIVATE, create_program_kernels};
use opencl3::memory::{CL_MEM_READ_WRITE, ClMem};
use opencl3::types::CL_BLOCKING;

const MIN_SLEEP: Duration = Duration::from_micros(50);
pub(super) const MAX_SLEEP: Duration = Duration::from_millis(50);

/// Device memory for a number of `T`.
pub struct Buffer<T> {
    bytes: opencl3::memory::Buffer<u8>,
    element: PhantomData<T>,
}

/// Makes buffers on one device.
pub struct Allocator {
    pub(super) context: Arc<opencl3::context::Context>,
    pub(super) largest_buffer: u64,
}

impl Allocator {
    pub fn buffer<T: Pod>(&self, length: usize) -> Result<Buffer<T>> {
        let size = length * size_of::<T>();
        let limit = self.largest_buffer;
        // NVIDIA grants a larger buffer, and then fails when it is used.
        ensure!(size as u64 <= limit, "a buffer of {size} bytes is over the limit of {limit}");
        // SAFETY: no host memory is involved.
        let bytes = unsafe {
            opencl3::memory::Buffer::create(&self.context, CL_MEM_READ_WRITE, size, ptr::null_mut())
        };
        let bytes = bytes.with_context(|| format!("could not allocate {size} bytes"))?;
        Ok(Buffer { bytes, element: PhantomData })
    }
}

/// A kernel argument: plain data by value, or a buffer.
pub trait Argument {
    fn is_buffer(&self) -> bool;

    fn bind(&self, kernel: &opencl3::kernel::Kernel, position: u32) -> opencl3::Result<()>;
}

impl<T: Pod> Argument for T {
    fn is_buffer(&self) -> bool {
        false
    }

    fn bind(&self, kernel: &opencl3::kernel::Kernel, position: u32) -> opencl3::Result<()> {
        // SAFETY: `Queue::run` has seen that the parameter is no buffer, so the value is not taken for
        // a handle. The driver checks its size, and copies it.
        unsafe { kernel.set_arg(position, self) }
    }
}

impl<T> Argument for Buffer<T> {
    fn is_buffer(&self) -> bool {
        true
    }

    fn bind(&self, kernel: &opencl3::kernel::Kernel, position: u32) -> opencl3::Result<()> {
        // SAFETY: the handle is live, and the driver retains it for the launches that use it.
        unsafe { kernel.set_arg(position, &self.bytes.get()) }
    }
}

/// By each kernel's name, which of its parameters are buffers.
pub type Signatures = BTreeMap<String, Vec<bool>>;

/// Reads each kernel's signature. The program must be built from source, with `-cl-kernel-arg-info`.
pub(super) fn signatures(program: &opencl3::program::Program) -> opencl3::Result<Signatures> {
    let signature = |kernel: opencl3::kernel::Kernel| {
        let is_buffer = |position| {
            Ok(kernel.get_arg_address_qualifier(position)? != CL_KERNEL_ARG_ADDRESS_PRIVATE)
        };
        Ok((
            kernel.function_name()?,
            (0..kernel.num_args()?).map(is_buffer).collect::<opencl3::Result<_>>()?,
        ))
    };
    create_program_kernels(program)?.into_iter().map(signature).collect()
}

pub struct Kernel {
    kernel: opencl3::kernel::Kernel,
    name: &'static str,
    /// For each parameter, whether it is a buffer.
    parameters: Vec<bool>,
    group_size: usize,
}

impl Kernel {
    pub(super) fn new(
        program: &opencl3::program::Program,
        name: &'static str,
        signatures: &Signatures,
        group_size: usize,
    ) -> Result<Self> {
        let kernel = opencl3::kernel::Kernel::create(program, name)
            .with_context(|| format!("the program has no kernel named {name}"))?;
        let parameters = signatures.get(name).context("could not inspect the kernel")?.clone();
        Ok(Self { kernel, name, parameters, group_size })
    }
}

/// Runs commands in order.
pub struct Queue(pub(super) CommandQueue);

impl Queue {
    pub fn new(allocator: &Allocator) -> Result<Self> {
        // The replacement for this deprecated call needs OpenCL 2.0.
        #[allow(deprecated)]
        let queue = CommandQueue::create_default(&allocator.context, 0);
        Ok(Self(queue.context("could not make a command queue")?))
    }

    /// Starts at least `items` work-items: whole groups, so the kernel must ignore the surplus.
    /// The arguments are checked against the kernel's parameters in number, kind and size.
    pub fn run(&self, kernel: &Kernel, arguments: &[&dyn Argument], items: u64) -> Result<Running> {
        let Kernel { kernel, name, parameters, group_size } = kernel;
        let given = arguments.len();
        let wanted = parameters.len();
        ensure!(given == wanted, "kernel {name} takes {wanted} arguments, not {given}");
        for ((position, argument), &is_buffer) in (0..).zip(arguments).zip(parameters) {
            let kind = if is_buffer { "a buffer" } else { "a value" };
            ensure!(
                argument.is_buffer() == is_buffer,
                "kernel {name} takes {kind} as argument {position}"
            );
            argument
                .bind(kernel, position)
                .with_context(|| format!("kernel {name} refused argument {position}"))?;
        }
        let items = usize::try_from(items)?.next_multiple_of(*group_size);
        // SAFETY: every argument is set, and the two sizes are read before the call returns.
        let event = unsafe {
            self.0.enqueue_nd_range_kernel(kernel.get(), 1, ptr::null(), &items, group_size, &[])
        };
        let event = event.with_context(|| {
            let excess = self.excess(kernel, *group_size).unwrap_or_default();
            format!("could not start kernel {name}{excess}")
        })?;
        self.0.flush().with_context(|| format!("could not send kernel {name} to the device"))?;
        Ok(Running(event))
    }

    /// Describes the limit that a refused kernel exceeds. It is not checked before the launch, since
    /// drivers also run kernels that exceed the limits which they report.
    fn excess(&self, kernel: &opencl3::kernel::Kernel, group_size: usize) -> Option<String> {
        let device = opencl3::device::Device::new(self.0.device().ok()?.cast());
        let needed = kernel.get_local_mem_size(device.id()).ok()?;
        let room = device.local_mem_size().ok()?;
        if needed > room {
            return Some(format!(
                ", which needs {needed} bytes of local memory where the device has {room}; \
                 try a smaller --work-size"
            ));
        }
        let most = kernel.get_work_group_size(device.id()).ok()?;
        (group_size > most).then(|| format!("; try a --work-size of at most {most}"))
    }

    /// Waits for all commands, so that other queues can see their writes. It may keep a core busy.
    pub fn finish(&self) -> Result<()> {
        self.0.finish().context("the device did not finish its commands")
    }

    /// Fills `into` from element `first` of `buffer` on.
    pub fn read<T: Pod>(&self, buffer: &Buffer<T>, first: usize, into: &mut [T]) -> Result<()> {
        let offset = first * size_of::<T>();
        let into = bytemuck::cast_slice_mut(into);
        // SAFETY: the call blocks, so the driver is done with `into` when it returns.
        let event =
            unsafe { self.0.enqueue_read_buffer(&buffer.bytes, CL_BLOCKING, offset, into, &[]) };
        event.map(drop).context("could not read from the device")
    }

    /// Overwrites the start of `buffer`, as later commands of this queue see it.
    pub fn write<T: Pod>(&self, buffer: &mut Buffer<T>, from: &[T]) -> Result<()> {
        self.write_at(buffer, 0, from)
    }

    pub fn write_at<T: Pod>(&self, buffer: &mut Buffer<T>, first: usize, from: &[T]) -> Result<()> {
        let bytes = &mut buffer.bytes;
        let offset = first * size_of::<T>();
        let from = bytemuck::cast_slice(from);
        // SAFETY: the call blocks, so the driver is done with `from` when it returns.
        let event = unsafe { self.0.enqueue_write_buffer(bytes, CL_BLOCKING, offset, from, &[]) };
        event.map(drop).context("could not write to the device")
    }
}

/// A kernel that has been sent to the device.
pub struct Running(Event);

impl Running {
    /// Waits by polling with backoff, because NVIDIA's own waits keep a core busy.
    pub fn wait(&self) -> Result<()> {
        let began = Instant::now();
        while !self.is_done()? {
            std::thread::sleep((began.elapsed() / 8).clamp(MIN_SLEEP, MAX_SLEEP));
        }
        Ok(())
    }

    /// Whether the kernel has finished. Once it has, any queue may use what it wrote.
    pub fn is_done(&self) -> Result<bool> {
        let status = self.0.command_execution_status().context("the device stopped answering")?.0;
        ensure!(status >= 0, "a launch failed: {}", ClError(status));
        if status == CL_COMPLETE {
            // Returns at once. A wait synchronises memory, and asking for the status does not.
            self.0.wait().context("a launch failed")?;
        }
        Ok(status == CL_COMPLETE)
    }
}
