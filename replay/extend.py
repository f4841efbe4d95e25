"""All that a fault or a codec in another package may import. See docs/contributing/extending.md."""

from replay.faults.base import Fault as Fault
from replay.faults.base import Likelihood as Likelihood
from replay.faults.registry import register as register
from replay.faults.site import NotApplicable as NotApplicable
from replay.faults.site import Site as Site
from replay.traffic.codecs.answer import Answer as Answer
from replay.traffic.codecs.base import ModelCodec as ModelCodec
from replay.traffic.codecs.base import ToolCodec as ToolCodec
from replay.traffic.codecs.http import PlainHttp as PlainHttp
from replay.traffic.codecs.location import Kind as Kind
from replay.traffic.codecs.location import Location as Location
from replay.traffic.conversation import Item as Item
from replay.traffic.conversation import Prompt as Prompt
from replay.traffic.conversation import Stop as Stop
from replay.traffic.conversation import ToolCall as ToolCall
from replay.traffic.conversation import ToolDeclaration as ToolDeclaration
from replay.traffic.edit import Edit as Edit
from replay.traffic.failure import Cause as Cause
from replay.traffic.failure import Failure as Failure
from replay.traffic.http import Request as Request
from replay.traffic.http import Response as Response
from replay.traffic.jsonvalue import Json as Json
from replay.traffic.wire.body import Body as Body
from replay.traffic.wire.framing import Frame as Frame
from replay.traffic.wire.framing import Framing as Framing
