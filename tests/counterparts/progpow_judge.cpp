// Checks one seal with the hash code of npm's foundation-multi-hashing, which its pool server uses.
// Usage: progpow_judge kawpow|firopow HEIGHT HEADER_HASH NONCE MIX_HASH
// Prints the final hash, or nothing if the mix hash is wrong.

#include <cstdio>
#include <string>

#include "firopow/firopow_progpow.hpp"
#include "kawpow/kawpow_progpow.hpp"

static ethash::hash256 from_hex(const std::string &digits) {
    ethash::hash256 hash;
    for (size_t i = 0; i < sizeof hash; i++) hash.bytes[i] = std::stoi(digits.substr(2 * i, 2), nullptr, 16);
    return hash;
}

int main(int count, char **arguments) {
    if (count != 6) return 2;
    const int height = std::stoi(arguments[2]);
    const auto header = from_hex(arguments[3]), mix = from_hex(arguments[5]);
    const uint64_t nonce = std::stoull(arguments[4], nullptr, 16);
    ethash::hash256 hash;
    bool is_right;
    if (std::string(arguments[1]) == "kawpow") {
        const auto epoch = kawpow_main::create_epoch_context(kawpow_main::get_epoch_number(height));
        is_right = kawpow_progpow::verify(*epoch, height, &header, mix, nonce, &hash);
    } else {
        const auto epoch = firopow_main::create_epoch_context(firopow_main::get_epoch_number(height));
        is_right = firopow_progpow::verify(*epoch, height, &header, mix, nonce, &hash);
    }
    if (is_right)
        for (const uint8_t byte : hash.bytes) std::printf("%02x", byte);
}
