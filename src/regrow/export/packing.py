"""A model's bytes, with its lists of whole numbers packed.

ONNX's schema puts a tag before each number of such a list, which is a quarter of a tree operator's bytes.
Protobuf obliges every reader to take the packed form as well.
"""

from functools import cache
from typing import Any

import onnx
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory


def packed(model: onnx.ModelProto) -> bytes:
    return _packing_model().FromString(model.SerializeToString()).SerializeToString()


@cache
def _packing_model() -> Any:
    schema = descriptor_pb2.FileDescriptorProto.FromString(onnx.ModelProto.DESCRIPTOR.file.serialized_pb)
    attribute = next(each for each in schema.message_type if each.name == "AttributeProto")
    for field in attribute.field:
        if field.name in ("ints", "floats"):
            field.options.packed = True
    pool = descriptor_pool.DescriptorPool()
    pool.Add(schema)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("onnx.ModelProto"))
