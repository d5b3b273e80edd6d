//! The temperature that Windows' Task Manager shows for a card of any maker.
#![allow(unsafe_code)]

use windows_sys::Wdk::Graphics::Direct3D::{
    D3DKMT_ADAPTER_PERFDATA, D3DKMT_ADAPTERADDRESS, D3DKMT_ADAPTERINFO, D3DKMT_CLOSEADAPTER,
    D3DKMT_ENUMADAPTERS2, D3DKMT_QUERYADAPTERINFO, D3DKMTCloseAdapter, D3DKMTEnumAdapters2,
    D3DKMTQueryAdapterInfo, KMTQAITYPE_ADAPTERADDRESS, KMTQAITYPE_ADAPTERPERFDATA,
};

const MAX_ADAPTERS: usize = 64;

/// In degrees Celsius, for the card at this PCI bus, device and function.
pub fn read(place: [u32; 3]) -> Option<f64> {
    let is_there = |adapter: &&Adapter| {
        let address = adapter.query::<D3DKMT_ADAPTERADDRESS>(KMTQAITYPE_ADAPTERADDRESS);
        address.is_some_and(|at| [at.BusNumber, at.DeviceNumber, at.FunctionNumber] == place)
    };
    let adapters = Adapter::all();
    let readings: D3DKMT_ADAPTER_PERFDATA =
        adapters.iter().find(is_there)?.query(KMTQAITYPE_ADAPTERPERFDATA)?;
    // In tenths, and zero from a driver that has no sensor.
    (readings.Temperature > 0).then(|| f64::from(readings.Temperature) / 10.0)
}

/// An open handle.
struct Adapter(u32);

impl Adapter {
    fn all() -> Vec<Self> {
        let mut adapters = [D3DKMT_ADAPTERINFO::default(); MAX_ADAPTERS];
        let mut list = D3DKMT_ENUMADAPTERS2 {
            NumAdapters: MAX_ADAPTERS as u32,
            pAdapters: adapters.as_mut_ptr(),
        };
        // SAFETY: `list` gives the array's true length.
        let is_listed = unsafe { D3DKMTEnumAdapters2(&mut list) } == 0;
        let count = if is_listed { list.NumAdapters as usize } else { 0 };
        adapters.iter().take(count).map(|adapter| Self(adapter.hAdapter)).collect()
    }

    /// `T` is the structure of plain numbers that goes with `kind`.
    fn query<T: Default>(&self, kind: i32) -> Option<T> {
        let mut answer = T::default();
        let mut query = D3DKMT_QUERYADAPTERINFO {
            hAdapter: self.0,
            Type: kind,
            pPrivateDriverData: (&raw mut answer).cast(),
            PrivateDriverDataSize: size_of::<T>() as u32,
        };
        // SAFETY: the handle is open, and the call writes no more than the size that it is given.
        (unsafe { D3DKMTQueryAdapterInfo(&mut query) } == 0).then_some(answer)
    }
}

impl Drop for Adapter {
    fn drop(&mut self) {
        // SAFETY: the handle is open, and is not used again.
        unsafe { D3DKMTCloseAdapter(&D3DKMT_CLOSEADAPTER { hAdapter: self.0 }) };
    }
}
