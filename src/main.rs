fn main() {
    orecart::main()
}
