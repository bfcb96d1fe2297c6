//! What the count table needs from the machine: huge pages and prefetching.
//!
//! All of shardtop's `unsafe` is here.
#![allow(unsafe_code)]

use memmap2::MmapMut;

const HUGE_PAGE_BYTES: usize = 2 << 20;

#[derive(Debug, Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(64))]
pub struct CacheLine([u8; 64]);

/// Zeroed bytes, in whole cache lines. Large ones lie on huge pages where the system allows, since
/// page faults and TLB misses are most of the cost of a large table.
#[derive(Debug)]
pub enum Region {
    Small(Vec<CacheLine>),
    Large(MmapMut),
}

impl Region {
    pub fn zeroed(bytes: usize) -> Self {
        if bytes < HUGE_PAGE_BYTES {
            return Self::Small(vec![CacheLine([0; 64]); bytes.div_ceil(64)]);
        }
        let bytes = bytes.next_multiple_of(HUGE_PAGE_BYTES);
        let map = MmapMut::map_anon(bytes).unwrap_or_else(|cause| out_of_memory(bytes, &cause));
        // Only advice: without huge pages the table is slower, not wrong.
        #[cfg(target_os = "linux")]
        let _ = map.advise(memmap2::Advice::HugePage);
        Self::Large(map)
    }

    /// Makes room for `bytes`, and keeps the first `used`.
    pub fn grow(&mut self, bytes: usize, used: usize) {
        #[cfg(target_os = "linux")]
        if let Self::Large(map) = self {
            let bytes = bytes.next_multiple_of(HUGE_PAGE_BYTES);
            // SAFETY: the mapping is anonymous, so all of its new length is backed, and `&mut`
            // rules out references into the old address. Moving pages spares a second copy.
            unsafe { map.remap(bytes, memmap2::RemapOptions::new().may_move(true)) }
                .unwrap_or_else(|cause| out_of_memory(bytes, &cause));
            return;
        }
        let mut grown = Self::zeroed(bytes);
        grown.bytes_mut()[..used].copy_from_slice(&self.bytes()[..used]);
        *self = grown;
    }

    /// The memory that is really taken when the first `used` bytes have been touched.
    pub fn resident_bytes(&self, used: usize) -> usize {
        match self {
            Self::Small(lines) => size_of_val(lines.as_slice()),
            Self::Large(_) => used.next_multiple_of(HUGE_PAGE_BYTES),
        }
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Small(lines) => bytemuck::cast_slice(lines),
            Self::Large(map) => map,
        }
    }

    #[inline]
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        match self {
            Self::Small(lines) => bytemuck::cast_slice_mut(lines),
            Self::Large(map) => map,
        }
    }
}

#[cold]
fn out_of_memory(bytes: usize, cause: &std::io::Error) -> ! {
    panic!("cannot take {bytes} bytes of memory for a count table: {cause}")
}

/// Starts loading `items[at]` into the cache.
#[inline]
pub fn prefetch<T>(items: &[T], at: usize) {
    let address = items.as_ptr().wrapping_add(at);
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, whatever the address, and every x86-64 has SSE.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}
