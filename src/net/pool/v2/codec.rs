//! Encrypts frames, and splits received bytes back into them. It does no I/O.
//!
//! A frame's header is encrypted by itself, and its payload in pieces. Each has a tag of its own.

use anyhow::{Result, anyhow, ensure};
use noise_sv2::{AEAD_MAC_LEN, NoiseEngine};

pub const HEADER_BYTES: usize = 6;
pub const MAX_PIECE_BYTES: usize = u16::MAX as usize - AEAD_MAC_LEN;
/// The largest job is under 140 KB, though a header can ask for 16 MiB.
pub const MAX_PAYLOAD_BYTES: usize = 1 << 20;

#[derive(Clone, Debug, PartialEq)]
pub struct Frame {
    pub extension: u16,
    pub message_type: u8,
    pub payload: Vec<u8>,
}

impl Frame {
    pub fn header(&self) -> [u8; HEADER_BYTES] {
        let mut header = [0; HEADER_BYTES];
        header[..2].copy_from_slice(&self.extension.to_le_bytes());
        header[2] = self.message_type;
        header[3..].copy_from_slice(&self.payload.len().to_le_bytes()[..3]);
        header
    }

    /// A frame with no payload yet, and the length that its header gives.
    pub fn from_header(header: &[u8]) -> (Self, usize) {
        let extension = u16::from_le_bytes([header[0], header[1]]);
        let length = u32::from_le_bytes([header[3], header[4], header[5], 0]);
        (Self { extension, message_type: header[2], payload: Vec::new() }, length as usize)
    }
}

pub struct Codec {
    noise: NoiseEngine,
    /// Bytes that are not yet decrypted.
    received: Vec<u8>,
    /// The frame whose header has come, and its payload's full length.
    partial: Option<(Frame, usize)>,
}

impl Codec {
    pub fn new(noise: NoiseEngine) -> Self {
        Self { noise, received: Vec::new(), partial: None }
    }

    pub fn encrypt(&mut self, frame: &Frame) -> Result<Vec<u8>> {
        let header = frame.header();
        let mut wire = Vec::new();
        for piece in [&header[..]].into_iter().chain(frame.payload.chunks(MAX_PIECE_BYTES)) {
            let mut piece = piece.to_vec();
            self.noise
                .encrypt(&mut piece)
                .map_err(|_| anyhow!("a frame could not be encrypted"))?;
            wire.append(&mut piece);
        }
        Ok(wire)
    }

    pub fn receive(&mut self, bytes: &[u8]) {
        self.received.extend(bytes);
    }

    /// None until more is received. After an error the connection is of no more use.
    pub fn next_frame(&mut self) -> Result<Option<Frame>> {
        loop {
            if let Some((frame, _)) =
                self.partial.take_if(|(frame, length)| frame.payload.len() == *length)
            {
                return Ok(Some(frame));
            }
            let wanted = self.partial.as_ref().map_or(HEADER_BYTES, |(frame, length)| {
                MAX_PIECE_BYTES.min(length - frame.payload.len())
            });
            let Some(mut piece) = self.decrypt(wanted)? else { return Ok(None) };
            match &mut self.partial {
                Some((frame, _)) => frame.payload.append(&mut piece),
                None => {
                    let (frame, length) = Frame::from_header(&piece);
                    ensure!(length <= MAX_PAYLOAD_BYTES, "the pool sent a frame of over 1 MiB");
                    self.partial = Some((frame, length));
                }
            }
        }
    }

    fn decrypt(&mut self, plain_bytes: usize) -> Result<Option<Vec<u8>>> {
        let length = plain_bytes + AEAD_MAC_LEN;
        if self.received.len() < length {
            return Ok(None);
        }
        let mut piece = Vec::from_iter(self.received.drain(..length));
        self.noise
            .decrypt(&mut piece)
            .map_err(|_| anyhow!("a frame from the pool was damaged or forged on its way"))?;
        Ok(Some(piece))
    }
}
