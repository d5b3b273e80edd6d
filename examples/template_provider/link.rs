//! A server's end of a Stratum V2 connection. It shares only the Noise library with the miner.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use noise_sv2::{NoiseEngine, Responder};

/// A key pair that was made up for tests. The secret is 32 bytes of 0x11.
const PUBLIC_KEY: &str = "4f355bdcb7cc0af728ef3cceb9615d90684bb5b2ca5f859ab0f0b704075871aa";
const TAG_BYTES: usize = 16;
const MAX_PIECE_BYTES: usize = 65_519;

pub struct Link {
    pub socket: TcpStream,
    noise: NoiseEngine,
}

impl Link {
    /// None if the client hangs up.
    pub fn accept(mut socket: TcpStream) -> Option<Self> {
        let public = hex::FromHex::from_hex(PUBLIC_KEY).unwrap();
        let validity = Duration::from_secs(3600);
        let mut responder = Responder::from_authority_kp(&public, &[0x11; 32], validity).unwrap();
        let mut greeting = [0; 64];
        socket.read_exact(&mut greeting).ok()?;
        let (answer, noise) = responder.step_1(greeting).unwrap();
        socket.write_all(&answer).ok()?;
        Some(Self { socket, noise })
    }

    /// A message's type and payload. None once the client has hung up.
    pub fn read(&mut self) -> Option<(u8, Vec<u8>)> {
        let header = self.read_piece(6)?;
        let length = u32::from_le_bytes([header[3], header[4], header[5], 0]) as usize;
        let mut payload = Vec::new();
        while payload.len() < length {
            payload.extend(self.read_piece(MAX_PIECE_BYTES.min(length - payload.len()))?);
        }
        Some((header[2], payload))
    }

    fn read_piece(&mut self, length: usize) -> Option<Vec<u8>> {
        let mut piece = vec![0; length + TAG_BYTES];
        self.socket.read_exact(&mut piece).ok()?;
        self.noise.decrypt(&mut piece).ok()?;
        Some(piece)
    }

    /// A client that has hung up is noticed by the next read.
    pub fn send(&mut self, message_type: u8, fields: &[&[u8]]) {
        let payload = fields.concat();
        let header = [&[0, 0, message_type], &payload.len().to_le_bytes()[..3]].concat();
        let mut wire = Vec::new();
        for piece in [&header[..]].into_iter().chain(payload.chunks(MAX_PIECE_BYTES)) {
            let mut piece = piece.to_vec();
            self.noise.encrypt(&mut piece).unwrap();
            wire.append(&mut piece);
        }
        let _ = self.socket.write_all(&wire);
    }
}
