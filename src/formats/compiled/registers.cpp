// Names and fields as the engine's compiler has them, from tinygrad/tinygrad (H13) and
// freedomtan/coreml_to_ane_hwx (later chips). See docs/compiled-formats.md.

#include "formats/compiled/registers.h"

#include <fmt/core.h>

#include <array>
#include <string_view>

#include "base/text.h"

namespace milane::formats {
namespace {

/// Consecutive registers, parted by spaces. "Name*16" is an array, "-" a register with no known
/// name, and "Name,Field:4:2" has a field of two bits from bit 4.
struct RegisterBlock {
  int first_generation;
  int last_generation;
  std::string_view name;
  std::uint32_t address;
  std::string_view registers;
};

constexpr std::uint32_t kHeaderBlock = 0xF0000000;  // No register has such an address.
constexpr std::uint32_t kBlockBytes = 0x400;

constexpr std::string_view kLaterKernelSource =
    "MasterConfig AlignedCoeffSize Prefetch -*3 KernelGroupStride KernelOCGStride "
    "CoeffDMAConfig*16 CoeffBaseAddr*16 CoeffBfrSize*16 BiasDMAConfig BiasBaseAddr -*2 "
    "PostScaleDMAConfig PostScaleBaseAddr";

constexpr std::string_view kLaterTileSource =
    "Src1DMAConfig Src2DMAConfig Src1WrapCfg Src2WrapCfg Src1BaseAddrLo Src1BaseAddrHi "
    "Src1RowStride Src1PlaneStride";

constexpr auto kRegisterBlocks = std::to_array<RegisterBlock>({
    {11, 13, "", kHeaderBlock,
     "-,TID:0:16,NID:16:8,LNID:24:1,EON:25:1 -,ExeCycles:0:16,NextSize:16:9 -,LogEvents:0:24 "
     "-,Exceptions:0:24 -,DebugLogEvents:0:24 -,DebugExceptions:0:24 "
     "-,DisallowAbort:8:1,TDSkip:9:1,KPC:10:1,SPL:11:1,TSR:12:1,SPC:13:1,DPC:14:1,TSE:15:1,"
     "NextPriority:16:6,TDE:24:1,SrcLoc:28:1,DstLoc:29:1,TQDis:31:1 -,NextPointer:0:32 "
     "-,RBase0:0:5,RBE0:5:1,RBase1:6:5,RBE1:11:1,WBase:12:5,WBE:17:1,TBase:18:5,TBE:23:1,ENE:24:3 "
     "-,KBase0:0:5,KBE0:5:1,KBase1:6:5,KBE1:11:1,KBase2:12:5,KBE2:17:1,KBase3:18:5,KBE3:23:1"},
    {11, 13, "Common", 0x0,
     "InDim,Win:0:15,Hin:16:15 - ChCfg,InFmt:0:2,OutFmt:4:2 Cin,Cin:0:17 Cout,Cout:0:17 "
     "OutDim,Wout:0:15,Hout:16:15 - "
     "ConvCfg,Kw:0:5,Kh:5:5,OCGSize:10:3,Sx:13:2,Sy:15:2,Px:17:5,Py:22:5,Ox:28:2,Oy:30:2 - "
     "GroupConvCfg,NumGroups:0:13,UnicastEn:14:1,ElemMultMode:15:1,UnicastCin:16:16 "
     "TileCfg,TileHeight:0:15 -*2 Cfg,SmallSourceMode:2:1,ShPref:8:3,ShMin:12:3,ShMax:16:3,"
     "ActiveNE:19:3,ContextSwitchIn:22:1,ContextSwitchOut:24:1,AccDoubleBufEn:26:1 "
     "TaskInfo,TaskID:0:16,TaskQ:16:4,NID:20:8 DPE,Category:0:4"},
    {11, 13, "L2", 0x4800,
     "L2Cfg,InputReLU:0:1,PaddingMode:2:2 SourceCfg,SourceType:0:2,Dependent:2:2,AliasConvSrc:4:1,"
     "AliasConvRslt:5:1,DMAFmt:6:2,DMAInterleave:8:4,DMACmpVec:12:4,DMAOffsetCh:16:3,"
     "AliasPlanarSrc:20:1,AliasPlanarRslt:22:1 SourceBase SourceChannelStride SourceRowStride -*7 "
     "ResultCfg,ResultType:0:2,L2BfrMode:3:1,AliasConvSrc:4:1,AliasConvRslt:5:1,DMAFmt:6:2,"
     "DMAInterleave:8:4,DMACmpVec:12:4,DMAOffsetCh:16:3,AliasPlanarSrc:20:1,AliasPlanarRslt:22:1 "
     "ResultBase ConvResultChannelStride ConvResultRowStride"},
    {11, 13, "PE", 0x8800, "Cfg BiasScale,Bias:0:16,Scale:16:16 PreScale FinalScale"},
    {11, 13, "NE", 0xC800,
     "KernelCfg,KernelFmt:0:2,PalettizedEn:2:1,PalettizedBits:4:4,SparseFmt:8:1,"
     "GroupKernelReuse:10:1 MACCfg,OpMode:0:3,KernelMode:3:1,BiasMode:4:1,MatrixBiasEn:6:1,"
     "BinaryPoint:8:5,PostScaleMode:14:1,NonlinearMode:16:2 MatrixVectorBias "
     "AccBias,AccBias:0:16,AccBiasShift:16:5 PostScale,PostScale:0:16,PostRightShift:16:5"},
    {11, 13, "TileDMASrc", 0x13800,
     "DMAConfig,En:0:1,CrH:4:2,CacheHint:6:4,CacheHintReuse:10:4,CacheHintNoReuse:14:4,"
     "DependencyMode:18:2 - BaseAddr RowStride PlaneStride DepthStride GroupStride -*7 "
     "Fmt,FmtMode:0:2,Truncate:4:2,Shift:8:1,MemFmt:12:2,OffsetCh:16:3,Interleave:24:4,CmpVec:28:4 "
     "-*5 PixelOffset*4"},
    {11, 13, "TileDMADst", 0x17800,
     "DMAConfig,En:0:1,CrH:4:2,CacheHint:6:4,L2BfrMode:26:1,BypassEOW:27:1 BaseAddr RowStride "
     "PlaneStride DepthStride GroupStride Fmt,FmtMode:0:2,Truncate:4:2,Shift:8:1,MemFmt:12:2,"
     "OffsetCh:16:3,ZeroPadLast:20:1,ZeroPadFirst:21:1,CmpVecFill:22:1,Interleave:24:4,CmpVec:28:"
     "4"},
    {11, 13, "KernelDMASrc", 0x1F800,
     "-*2 CoeffDMAConfig*16,En:0:1,CrH:4:2,CacheHint:6:4,PrefetchParticipateEn:28:1 "
     "CoeffBaseAddr*16 CoeffBfrSize*16"},

    {14, 18, "", kHeaderBlock,
     "-,TID:0:16,TaskSize:16:11 -,ExeCycles:0:16 -,LogEvents:0:24 -,Exceptions:0:24"},
    {14, 15, "Common", 0x0,
     "InDim,Win:0:15,Hin:16:15 InDepth ChannelCfg,InFmt:0:2,OutFmt:4:2 InChannels,Cin:0:17 "
     "OutChannels,Cout:0:17 OutDim,Wout:0:15,Hout:16:15 OutDepth - "
     "ConvCfg,Kw:0:6,Kh:6:6,Sx:13:2,Sy:15:2,Px:17:5,Py:22:5 ConvCfg3d NumGroups TileHeight "
     "TileOverlap NECfg PatchCfg NID DPE"},
    {14, 14, "L2", 0x500, "Control Src1Cfg -*10 ResultCfg ResultBase"},
    {14, 14, "PE", 0x900, "Cfg BiasScale PreScale FinalScale Quant"},
    {14, 14, "NE", 0xD00, "KernelCfg MACCfg MatrixVectorBias Bias PostScale"},
    {14, 14, "TileDMASrc", 0x1100, kLaterTileSource},
    {14, 14, "TileDMADst", 0x1500,
     "DMAConfig - BaseAddrLo BaseAddrHi RowStride PlaneStride DepthStride GroupStride Fmt"},
    {14, 14, "KernelDMASrc", 0x1900, kLaterKernelSource},

    {16, 18, "Common", 0x0,
     "ChannelCfg InWidth,Win:0:17 InHeight,Hin:0:17 InChannels,Cin:0:17 InDepth OutWidth,Wout:0:17 "
     "OutHeight,Hout:0:17 OutChannels,Cout:0:17 OutDepth NumGroups "
     "ConvCfg,Kw:0:6,Kh:6:6,Sx:13:2,Sy:15:2,Px:17:5,Py:22:5,Ox:28:2,Oy:30:2 ConvCfg3d UnicastCfg "
     "TileHeight TileOverlap MACCfg NECfg PatchCfg PECfg NID DPE"},
    // The sources disagree on the insides of these three blocks on H15.
    {15, 15, "L2", 0x4100, "Control Src1Cfg Src2Cfg"},
    {15, 15, "NE", 0x4900, "KernelCfg MACCfg"},
    {15, 15, "TileDMADst", 0x5100, "DMAConfig"},
    {16, 18, "L2", 0x4100,
     "Control Src1Cfg Src2Cfg SrcIdxCfg Src1Base Src1ChannelStride Src1RowStride Src1DepthStride "
     "Src1GroupStride Src2Base Src2ChannelStride Src2RowStride Src2DepthStride Src2GroupStride "
     "SrcIdxBase SrcIdxChannelStride SrcIdxDepthStride SrcIdxGroupStride ResultCfg ResultBase "
     "ResultChannelStride ResultRowStride ResultDepthStride ResultGroupStride - ResultWrapCfg"},
    {15, 18, "PE", 0x4500, "Cfg Bias Scale FinalScaleEpsilon PreScale FinalScale LUT*8 Quant"},
    {16, 18, "NE", 0x4900,
     "KernelCfg MACCfg MatrixVectorBias Bias PostScale RcasConfig RoundModeCfg SRSeed*4 "
     "QuantZeroPoint"},
    {15, 18, "TileDMASrc", 0x4D00, kLaterTileSource},
    {16, 18, "TileDMADst", 0x5100,
     "DMAConfig - BaseAddrLo BaseAddrHi RowStride PlaneStride DepthStride GroupStride -*6 Fmt"},
    {15, 18, "KernelDMASrc", 0x5500, kLaterKernelSource},
    {15, 18, "CacheDMA", 0x5900, "Control"},
});

std::vector<BitField> parse_fields(const std::vector<std::string>& parts) {
  std::vector<BitField> fields;
  for (std::size_t i = 1; i < parts.size(); ++i) {
    const std::vector<std::string> field = split(parts[i], ':');
    fields.push_back({field[0], std::stoi(field[1]), std::stoi(field[2])});
  }
  return fields;
}

}  // namespace

RegisterMap::RegisterMap(int generation) {
  for (const RegisterBlock& block : kRegisterBlocks) {
    if (generation < block.first_generation || generation > block.last_generation) continue;
    blocks_[block.address] = block.name;
    std::uint32_t address = block.address;
    for (const std::string& entry : split(block.registers, ' ')) {
      const std::vector<std::string> parts = split(entry, ',');
      const std::vector<std::string> name = split(parts[0], '*');
      const int count = name.size() > 1 ? std::stoi(name[1]) : 1;
      for (int i = 0; i < count; ++i, address += 4) {
        const std::string index = count > 1 ? fmt::format("[{}]", i) : "";
        registers_[address] = {
            name[0] == "-" ? "" : fmt::format("{}.{}{}", block.name, name[0], index),
            parse_fields(parts)};
      }
    }
  }
}

RegisterName RegisterMap::at(std::uint32_t address) const {
  const auto known = registers_.find(address);
  if (known != registers_.end() && !known->second.name.empty()) return known->second;
  const auto after = blocks_.upper_bound(address);
  const auto block = after == blocks_.begin() ? blocks_.end() : std::prev(after);
  if (block == blocks_.end() || address - block->first >= kBlockBytes)
    return {fmt::format("{:#07x}", address)};
  return {fmt::format("{}+{:#x}", block->second, address - block->first)};
}

RegisterName RegisterMap::header(std::size_t word) const {
  const auto known = registers_.find(kHeaderBlock + 4 * word);
  return {fmt::format("Header[{}]", word),
          known != registers_.end() ? known->second.fields : std::vector<BitField>()};
}

}  // namespace milane::formats
