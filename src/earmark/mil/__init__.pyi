from .bpmil import BPMIL as BPMIL
from .svm import MISVM as MISVM
from .svm import miSVM as miSVM
