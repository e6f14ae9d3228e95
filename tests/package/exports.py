"""Holds the shared library's symbols against the public headers, as Clang reads them.

Each function whose name has no leading underscore is a test.
"""

import json
import re

import workshop
from workshop import ABI, BUILD, SOURCE, run

HEADERS = sorted((SOURCE / "include").glob("tailrace/**/*.hpp"))
FUNCTIONS = {"FunctionDecl", "CXXMethodDecl", "CXXConstructorDecl", "CXXDestructorDecl",
             "CXXConversionDecl"}
SCOPES = {"NamespaceDecl", "CXXRecordDecl", "ClassTemplateSpecializationDecl", "FriendDecl"}
TEMPLATES = {"FunctionTemplateDecl", "ClassTemplateDecl", "VarTemplateDecl"}
NEEDS_NO_SYMBOL = ("isImplicit", "explicitlyDeleted", "explicitlyDefaulted", "pure", "inline",
                   "constexpr", "init")


class _Declarations:
    def __init__(self):
        self.declared = set()  # Mangled names of functions and variables.
        self.defined = set()  # Those that the headers define too.
        self.families = set()  # Classes and templates, for which a compiler makes symbols itself.
        tree = run("clang++-19", "-std=c++20", f"-I{SOURCE}/include", "-fsyntax-only", "-xc++", "-",
                   "-Xclang", "-ast-dump=json", "-Xclang", "-ast-dump-filter=tailrace",
                   input="".join(f'#include "{header}"\n' for header in HEADERS))
        for node in json.loads("[" + tree.replace("\n}\n{", "},{") + "]"):
            self.visit(node, [])

    def visit(self, node, scope):
        kind, inner = node.get("kind"), node.get("inner", [])
        path = scope + [node["name"]] if "name" in node else scope
        if kind in TEMPLATES or node.get("completeDefinition"):
            self.families.add("::".join(path))
        if kind in SCOPES:
            for child in inner:
                self.visit(child, path)
        elif (kind in FUNCTIONS or kind == "VarDecl") and "mangledName" in node:
            self.declared.add(node["mangledName"])
            if (any(node.get(key) for key in NEEDS_NO_SYMBOL)
                    or any(child.get("kind") in ("CompoundStmt", "CXXTryStmt") for child in inner)):
                self.defined.add(node["mangledName"])


def _demangled(symbols, *options):
    return run("c++filt", *options, input="\n".join(symbols)).splitlines()


def _family(name):
    """As "tailrace::Future" for "vtable for tailrace::Future<int>"."""
    return re.sub(r"^[a-z -]+ (for|to) |<.*", "", name)


def the_library_exports_what_the_headers_declare_and_no_more():
    library = BUILD / "libtailrace.so"
    assert re.search(r"SONAME +(\S+)", run("objdump", "-p", library))[1] == f"libtailrace.so.{ABI}"
    exported = run("nm", "--dynamic", "--defined-only", "--format=just-symbols", library).split()
    public = _Declarations()

    promised = public.declared - public.defined
    assert len(promised) > 200 and "_ZN8tailrace6detail15fork_generationE" in promised
    missing = sorted(_demangled(promised - set(exported)))
    assert not missing, "\n".join(["undefined, or outside the visibility pragmas:", *missing])

    # A constructor or destructor has several symbols, which read the same.
    declared = set(_demangled(public.declared))
    extra = [whole for whole, name in zip(_demangled(exported), _demangled(exported, "-p"))
             if whole not in declared and _family(name) not in public.families]
    assert not extra, "\n".join(["exported, but in no public header:", *extra])


def the_headers_include_no_dependency():
    for header in HEADERS:
        for name in re.findall(r'^#include [<"](.*)[>"]', header.read_text(), re.M):
            # Only a user of FlatBuffers includes the header that is named after it.
            assert re.fullmatch(rf"[a-z_]+|(tailrace|{header.stem})/.*", name), (header, name)


if __name__ == "__main__":
    workshop.main(globals())
