// Runs the pool server foundation-stratum on loopback, in front of a regtest node.
// Usage: node pool.js STRATUM_PORT RPC_PORT RPC_USER RPC_PASSWORD PAYOUT_ADDRESS [kawpow|firopow JUDGE]
// With no algorithm, the node is Litecoin's. JUDGE is a build of progpow_judge.cpp.
'use strict';

const { execFileSync } = require('child_process');
const crypto = require('crypto');
const Module = require('module');
const net = require('net');

const [port, rpcPort, username, password, address, algorithm = 'scrypt', judge] = process.argv.slice(2);

// Its two native modules take minutes to build. Node and the judge have all that the tests need of them.
const sha256 = (data) => crypto.createHash('sha256').update(data).digest();
function progpow(header, nonce, height, mix, hash) {
  const seal = [header, Buffer.from(nonce).reverse(), mix].map((bytes) => bytes.toString('hex'));
  return hash.write(execFileSync(judge, [algorithm, height, ...seal]).toString(), 'hex') === 32;
}
const hashing = {
  kawpow: progpow,
  firopow: progpow,
  sha256d: (data) => sha256(sha256(data)),
  scrypt: (data, N, r) => crypto.scryptSync(data, data, 32, { N, r, p: 1 }),
};
function bignum(hex) {
  const value = BigInt(`0x${hex}`);
  return { value, toNumber: () => Number(value), ge: (other) => value >= other.value };
}
bignum.fromBuffer = (bytes, { endian } = {}) =>
  bignum((endian === 'little' ? Buffer.from(bytes).reverse() : bytes).toString('hex'));
const standIns = new Map([['foundation-multi-hashing', hashing], ['bignum', bignum]]);
const load = Module._load;
Module._load = (name, ...rest) => standIns.get(name) ?? load(name, ...rest);

// It has no setting for the interface, and would listen on all of them.
const listen = net.Server.prototype.listen;
net.Server.prototype.listen = function (number, ready) {
  return listen.call(this, number, '127.0.0.1', ready);
};

const regtest = {
  bech32: 'rltc', bip32: { public: 0x043587cf, private: 0x04358394 }, peerMagic: 'fabfb5da',
  pubKeyHash: 111, scriptHash: 58, wif: 239, coin: 'ltc',
};
const isLitecoin = algorithm === 'scrypt';
const difficulty = isLitecoin ? 0.02 : 2 ** -28;
const settings = {
  name: 'test',
  coins: ['test'],
  banning: { enabled: false, time: 1, purgeInterval: 600 },
  p2p: { enabled: false },
  ports: [{
    port: Number(port),
    enabled: true,
    difficulty: {
      initial: difficulty, minimum: difficulty, maximum: difficulty, targetTime: 15, retargetTime: 900, variance: 0.3,
    },
  }],
  settings: { blockRefreshInterval: 200, connectionTimeout: 600, jobRebroadcastTimeout: 60 },
  primary: {
    address,
    recipients: [],
    daemons: [{ host: '127.0.0.1', port: Number(rpcPort), username, password }],
    coin: {
      name: 'test', symbol: 'TEST', version: 2, segwit: true, mweb: isLitecoin, asicboost: isLitecoin, rewards: {},
      algorithms: { mining: algorithm, block: 'sha256d', coinbase: 'sha256d' },
      mainnet: regtest, testnet: regtest,
    },
  },
};

const authorize = (...details) => details.at(-1)({ error: null, authorized: true });
const pool = require('foundation-stratum').create(settings, { identifier: 'test' }, authorize, () => {});
pool.on('log', (level, text) => level === 'error' && console.error(text));
pool.setupPool();
