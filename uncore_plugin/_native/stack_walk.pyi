from uncore_plugin._native.code_map import CodeMap

class StackWalker:
    def __init__(self, architecture: object) -> None: ...
    def walk(self, code: CodeMap, registers: bytes, stack: bytes) -> list[int]:
        """The sampled address, then return addresses outwards. Empty without registers.

        An instruction that a signal interrupted is given plus 1, so that it is looked up as return addresses are.
        """
