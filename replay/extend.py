"""All that a fault or a codec in another package may import. docs/python.md lists the members."""

from replay.codecs.answer import Answer as Answer
from replay.codecs.base import ModelCodec as ModelCodec
from replay.codecs.base import ToolCodec as ToolCodec
from replay.codecs.http import PlainHttp as PlainHttp
from replay.codecs.location import Kind as Kind
from replay.codecs.location import Location as Location
from replay.faults.base import Fault as Fault
from replay.faults.base import Likelihood as Likelihood
from replay.faults.registry import register as register
from replay.faults.site import NotApplicable as NotApplicable
from replay.faults.site import Site as Site
from replay.model.conversation import Item as Item
from replay.model.conversation import Prompt as Prompt
from replay.model.conversation import Stop as Stop
from replay.model.conversation import ToolCall as ToolCall
from replay.model.conversation import ToolDeclaration as ToolDeclaration
from replay.model.edit import Edit as Edit
from replay.model.failure import Cause as Cause
from replay.model.failure import Failure as Failure
from replay.model.http import Request as Request
from replay.model.http import Response as Response
from replay.model.jsonvalue import Json as Json
from replay.wire.body import Body as Body
from replay.wire.framing import Frame as Frame
from replay.wire.framing import Framing as Framing
