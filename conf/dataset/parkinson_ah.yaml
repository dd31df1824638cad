# Telephone vowels of Iyer et al. 2023: the folder that holds HC_AH, PD_AH and the workbook.
_target_: vfml.datasets.parkinson_ah.read_parkinson_ah
path: ${oc.env:VFML_DATA,.}/parkinson_ah
