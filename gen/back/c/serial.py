"""Writes the serial part of a scan's stage. OKL_IN_TURN runs `j` in order, and `r` is its row."""

from collections.abc import Container

from gen.back.c.statements import Names, Statements, block, slot_lines
from gen.back.part import Part
from gen.back.uniforms import Uniforms
from gen.back.values import Tag


def serial_body(part: Part, uniforms: Uniforms, carried: Container[int]) -> list[str]:
    writer = Statements(uniforms, part.scopes, part.values)
    names: Names = {}
    lines, each = slot_lines(part.slots) + writer.define(part.once, names), []
    for value in part.last:
        if value.do is Tag.SLOT and value.number in carried:
            names[value] = writer.fresh("p")
            each.append(f"const {value.type} {names[value]} = s{value.number}[r];")
        else:
            each += writer.define([value], names)
    for slot, value in part.stores.items():
        each.append(f"s{slot}[{'r' if slot in carried else 'j'}] = {names[value]};")
    return lines + block("OKL_IN_TURN", each)
