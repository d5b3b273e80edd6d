//! Host memory that the driver has mapped. A device is read into it several times faster.

use std::ptr;

use anyhow::{Context, Result};
use bytemuck::Pod;
use opencl3::memory::{
    Buffer, CL_MAP_READ, CL_MAP_WRITE, CL_MEM_ALLOC_HOST_PTR, CL_MEM_READ_WRITE, ClMem,
};
use opencl3::types::{CL_BLOCKING, cl_mem};

use super::{Allocator, Queue};

pub struct Pinned {
    queue: Queue,
    buffer: Buffer<u8>,
    start: cl_mem,
    size: usize,
}

impl Pinned {
    pub fn new(allocator: &Allocator, size: usize) -> Result<Self> {
        let queue = Queue::new(allocator)?;
        let flags = CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR;
        // SAFETY: no host memory of ours is involved.
        let buffer = unsafe { Buffer::create(&allocator.context, flags, size, ptr::null_mut()) };
        let buffer = buffer.with_context(|| format!("could not pin {size} bytes"))?;
        let mut start = ptr::null_mut();
        let access = CL_MAP_READ | CL_MAP_WRITE;
        // SAFETY: the call blocks, and the range is the whole buffer.
        unsafe {
            queue.0.enqueue_map_buffer(&buffer, CL_BLOCKING, access, 0, size, &mut start, &[])
        }
        .with_context(|| format!("could not map {size} bytes"))?;
        // SAFETY: that many bytes are mapped there for writing.
        unsafe { start.cast::<u8>().write_bytes(0, size) };
        Ok(Self { queue, buffer, start, size })
    }

    pub fn as_mut_slice<T: Pod>(&mut self) -> &mut [T] {
        // SAFETY: the bytes are initialised and mapped until we are dropped, and no kernel uses them.
        bytemuck::cast_slice_mut(unsafe {
            std::slice::from_raw_parts_mut(self.start.cast::<u8>(), self.size)
        })
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        // SAFETY: this is the buffer's one mapping, and no slice of it outlives us.
        let _ =
            unsafe { self.queue.0.enqueue_unmap_mem_object(self.buffer.get(), self.start, &[]) };
        let _ = self.queue.0.finish();
    }
}
